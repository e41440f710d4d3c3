#!/usr/bin/env bash
# Runs the pinned linters over the whole project, or over the files named.
set -euo pipefail
# shellcheck source=tools/setup/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/build.sh"
cd "$root"

set_up
mapfile -t specs <tools/setup/linters.txt
conda_environment "$root/build/linters" "${specs[@]}"
bin=$root/build/linters/bin

if (($# == 0)); then
  mapfile -t all < <(find .ci include src tests tools -type f)
  set -- "${all[@]}"
fi
files=("$@")

# on PATTERN COMMAND...: runs the command on the files that match, if any do.
on() {
  local pattern=$1
  shift
  printf '%s\n' "${files[@]}" | { grep -E "$pattern" || true; } |
    xargs --no-run-if-empty --max-procs "$jobs" --max-args "${batch:-1000}" "$@"
}

on '\.(c|cc|h)$' "$bin/clang-format" --dry-run --Werror
on '\.sh$|^\.ci/run$' "$bin/shellcheck" --external-sources
on '\.py$' "$bin/ruff" check --quiet
on '\.py$' "$bin/ruff" format --quiet --check
on '^(src|tools)/.*\.py$' "$bin/mypy" --strict --ignore-missing-imports

# Without precompiled headers, so that a missing include is found here.
logged build/lint.log cmake -S . -B build/lint -DCMAKE_PREFIX_PATH="$prefix" \
  -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
# The Paddle operators compile only with Paddle's headers.
mapfile -t files < <(printf '%s\n' "${files[@]}" | grep -v /paddle_ops/)
batch=1 on '\.(c|cc)$' "$bin/clang-tidy" -p build/lint --quiet \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
say "the linters found nothing"
