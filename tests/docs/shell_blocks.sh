#!/usr/bin/env bash
# Runs the ```sh blocks of the README and the manual, each page in an empty folder. The
# programs that a reader would bring have stand-ins.
set -euo pipefail
# shellcheck source=tools/setup/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/setup/build.sh"
set_up
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# script FILE COMMAND: makes FILE run COMMAND.
script() {
  mkdir -p "$(dirname "$1")"
  printf '#!/bin/sh\n%s\n' "$2" >"$1"
  chmod +x "$1"
}
script "$work/bin/python" "'$root/build/bin/primcache' replay '$root/tests/fixtures/small.log'"
script "$work/bin/your-server" "'$root/build/bin/example_README_1'"

for page in "$root/README.md" "$root"/docs/*.md; do
  # shellcheck disable=SC2016  # The backquotes are Markdown's.
  blocks=$(sed -n '/^```sh$/,/^```$/{/^```/!p}' "$page")
  [[ -n $blocks ]] || continue
  say "running the shell blocks of ${page#"$root"/}"
  folder=$work/$(basename "$page" .md)
  script "$folder/tools/run.sh" "'$root/tools/run.sh' \"\$@\""
  script "$folder/tools/test.sh" "'$root/tools/test.sh' -R Manual \"\$@\""
  ln -s "$root/build" "$folder/build"
  mkdir "$folder/your-project"
  cp "$root/build/tests/example_README_1.cpp" "$folder/your-project/main.cc"
  {
    printf 'cmake_minimum_required(VERSION 3.21)\nproject(yours CXX)\n'
    grep -m 1 '^find_package(primcache' "$root/docs/building.md"
    printf 'add_executable(yours main.cc)\ntarget_link_libraries(yours primcache::primcache)\n'
  } >"$folder/your-project/CMakeLists.txt"
  (cd "$folder" && PATH=$work/bin:$root/build/bin:$PATH logged "$folder.log" bash -exc "$blocks")
done
say "every shell block ran"
