#!/usr/bin/env bash
# Uses primcache from outside the checkout, in each way that it is shipped.
#
#   check.sh BUILD_DIR PREFIX_OF_THE_PACKAGES
set -euo pipefail
# shellcheck source=tools/setup/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/setup/build.sh"
built=$1
packages=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cp -r "$root/tests/package/consumer" .
cp "$root"/tests/capi/ops_main.c consumer
awk '/^```/ && inside {exit} inside; /^```cpp/ {inside = 1}' "$root/README.md" >consumer/readme.cc

quietly() { logged "$work/last.log" "$@"; }

runs_the_example() {
  [[ $("$1") == 'OK: 16, 1 hit, 2 misses' ]] || fail "$1 did not print what the README says"
}

# consume NAME CMAKE_ARGUMENT...
consume() {
  say "checking: $1"
  quietly cmake -S consumer -B "$1" "${@:2}"
  quietly cmake --build "$1" --parallel "$jobs"
  runs_the_example "$1/readme"
  "$1/from_c"
  "$1/from_cpp"
}

quietly cmake --install "$built" --prefix first-place
mv first-place installed
consume from-install -DCMAKE_PREFIX_PATH="$work/installed;$packages"

quietly cpack --config "$built/CPackConfig.cmake" -B .
mkdir unpacked
tar -xf primcache-*.tar.gz -C unpacked --strip-components 1
consume from-archive -DCMAKE_PREFIX_PATH="$work/unpacked;$packages"

say "checking: C alone, with no other package"
quietly cmake -S consumer -B c-alone -DC_ALONE=ON -DCMAKE_PREFIX_PATH="$work/unpacked"
quietly cmake --build c-alone
c-alone/from_c
read -ra flags < <(PKG_CONFIG_PATH=$(echo "$work"/unpacked/lib*/pkgconfig) pkg-config --cflags primcache_c)
quietly "${CC:-cc}" -fsyntax-only consumer/ops_main.c "${flags[@]}"

say "checking: the tool, which must load nothing from the checkout"
for place in installed unpacked; do
  if ldd "$place/bin/primcache" | grep -F -e "$root" -e 'not found'; then fail "$place needs the above"; fi
  "$place/bin/primcache" replay --json <"$root/tests/fixtures/small.log" - | grep '"ops": 40' >/dev/null
done

say "checking: each header alone"
find installed/include -name '*.h' -print0 | xargs -0 --max-args 1 --max-procs "$jobs" \
  "${CXX:-c++}" -std=c++20 -fsyntax-only -x c++ -Iinstalled/include ${packages:+-isystem "$packages/include"}

say "checking: pkg-config"
read -ra flags < <(PKG_CONFIG_PATH=$(echo "$work"/unpacked/lib*/pkgconfig):$packages/lib/pkgconfig pkg-config --cflags --libs primcache)
quietly "${CXX:-c++}" -std=c++20 consumer/readme.cc -o by-hand "${flags[@]}" ${packages:+"-Wl,-rpath,$packages/lib"}
runs_the_example ./by-hand

# The files as they are now, committed or not. Optimised only where that finds them compiled.
mkdir source
cp -r "$root"/{CMakeLists.txt,README.md,include,src,tools,docs} source
quietly git -C source init --initial-branch main
quietly git -C source add --all
quietly git -C source -c user.name=check -c user.email=check@invalid commit --message source
consume from-git -DGIT_URL="file://$work/source" -DCMAKE_PREFIX_PATH="$packages" -DBUILD_SHARED_LIBS=ON \
  -DCMAKE_BUILD_TYPE="${PRIMCACHE_OBJECTS:+Release}" -DPRIMCACHE_WERROR="${PRIMCACHE_WERROR:-OFF}"

# FetchContent has built it so; this shows that a plain folder is found as well.
say "checking: add_subdirectory"
quietly cmake -S consumer -B from-folder -DFOLDER="$work/source" -DCMAKE_PREFIX_PATH="$packages"

say "checking: sonames and hidden symbols"
libraries=from-git/_deps/primcache-build/src
readelf -d "$libraries/libprimcache.so" | grep -E 'SONAME.*libprimcache\.so\.[0-9]' >/dev/null
readelf -d "$libraries/libprimcache_c.so" | grep -F '[libprimcache_c.so.1]' >/dev/null
# The name of a template's instance comes after its return type.
if nm -DC --defined-only "$libraries/libprimcache.so" | grep -v -E ' primcache::((From)?Name|paddle::Opaque::get)<' |
  grep -E '^\S+ . (std::|absl::|primcache::(Key|runtime|store|ops|plan|verify|sizing|weights|strategies|tiling|kernels|device|trace|process)::)' ||
  nm -D --defined-only installed/lib*/libprimcache_c.so | grep -v -i ' primcache_'; then
  fail "the above should be hidden"
fi
say "every way of using the package works"
