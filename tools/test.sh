#!/usr/bin/env bash
# Sets up, builds what is stale and runs the tests.
#
#   tools/test.sh [--asan | --tsan] [CTEST_ARGUMENT...]
set -euo pipefail
# shellcheck source=tools/setup/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/build.sh"

set_up
dir=$root/build
settings=()
case ${1:-} in
  --asan)
    dir+=/asan
    settings=(-DPRIMCACHE_SANITIZER=address -DCMAKE_BUILD_TYPE=None)
    shift
    ;;
  --tsan)
    dir+=/tsan
    settings=(-DPRIMCACHE_SANITIZER=thread -DCMAKE_BUILD_TYPE=None)
    # oneDNN and oneTBB are not instrumented, so their locks are invisible.
    export TSAN_OPTIONS="ignore_noninstrumented_modules=1 ${TSAN_OPTIONS:-}"
    shift
    ;;
esac
build "$dir" all "${settings[@]}"
ctest --test-dir "$dir" --output-on-failure --no-tests=error --parallel "$jobs" "$@"
