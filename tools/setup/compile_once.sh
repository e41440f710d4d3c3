#!/usr/bin/env bash
# A compiler launcher: compile_once.sh COMPILER ARGUMENT...
#
# The tests' build, the wheel and the package check compile much the same library in
# different folders, and the ASan build has the same test bodies. With PRIMCACHE_OBJECTS naming
# a folder, each object is made once and kept there, under a hash of its flags and its
# preprocessed text. ccache cannot share these, since it hashes the paths of the headers too.
set -euo pipefail
[[ -n ${PRIMCACHE_OBJECTS:-} && " $* " == *" -O"* && " $* " != *" -fsanitize="* &&
  " $* " != *" c++-header "* ]] || exec "$@"
# No other build has the small programs.
[[ " $* " != *" -O0 "* || $* == *primcache_test_bodies* || $* == */cli/main.cc ]] || exec "$@"

preprocess=()
flags=()
previous=
for argument; do
  [[ $previous != -o ]] || object=$argument
  [[ $argument == -o || $previous == -o ]] || preprocess+=("$argument")
  [[ $argument != -O* ]] || level=$argument
  [[ $argument != -[fmWg]* && $argument != -std=* ]] || flags+=("$argument")
  previous=$argument
done

# This also writes the list of headers that the build system wants.
hash=$({
  printf '%s\n' "$1" "$level" "${flags[@]}"
  "${preprocess[@]}" -E -P | sed -E 's|"/[^"]*/([^/"]*\.(h\|hpp\|cc))"|"\1"|g'
} | sha256sum)
mkdir -p "$PRIMCACHE_OBJECTS"
kept=$PRIMCACHE_OBJECTS/${hash%% *}
exec 9>"$kept.lock"
flock 9
if [[ -f $kept ]]; then exec cp "$kept" "$object"; fi
"$@"
cp "$object" "$kept.part"
mv "$kept.part" "$kept"
