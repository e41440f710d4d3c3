#!/usr/bin/env bash
# Fuzzes our parsers with libFuzzer, ASan and UBSan. What it finds is left in
# build/fuzz; once that is mended, move it to tests/fuzz/found.
#
#   tests/fuzz/run.sh [SECONDS]
set -euo pipefail
# shellcheck source=tools/setup/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/setup/build.sh"
set_up
build "$root/build" primcache_programs
conda_environment "$root/build/clang" clangxx=22.1.0 compiler-rt=22.1.0
work=$root/build/fuzz
mkdir -p "$work"/{objects,corpus}
cd "$root"

# Only the parsers are built again; the rest comes from the usual libraries.
compile=(build/clang/bin/clang++ -std=c++20 -O1 -gline-tables-only -DNDEBUG -DNDEBUG_SANITIZER
  '-fsanitize=address,undefined' -fno-sanitize-recover=all
  '-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute,function,vptr'
  -Iinclude -Isrc -Itools -Itests ${prefix:+-isystem "$prefix/include"})
for source in src/signature/{text,layout,names}.cc src/warm/manifest.cc src/ops/{check,window,convolution}.cc \
  tools/cli/{log,analysis}/*.cc tools/cli/replay/{workload,problem_list}.cc tools/cli/run/splitter.cc tests/fuzz/parsers.cc; do
  object=$work/objects/${source//\//_}.o
  [[ $object -nt $source && $object -nt build/tools/libprimcache_cli_parts.a ]] || printf '%s -o %s\n' "$source" "$object"
done | xargs --no-run-if-empty --max-procs "$jobs" --max-lines=1 "${compile[@]}" -fsanitize=fuzzer-no-link -c
read -ra libraries < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --libs build/primcache.pc zlib)
libraries+=(-larchive)
"${compile[@]}" -fsanitize=fuzzer "$work"/objects/*.o build/tools/libprimcache_cli_parts.a -Lbuild/src \
  "${libraries[@]/-fopenmp/-lgomp}" ${prefix:+"-Wl,-rpath,$prefix/lib"} -o "$work/fuzzer"

# Small seeds: a few lines of each sort of file.
for name in small.log old_formats.log; do split --lines 3 "tests/fixtures/$name" "$work/corpus/$name-"; done
cp tests/fixtures/reported/*.{log,xz,zip} "$work/corpus"
sed -n '2,$s/^[0-9]* //p' tests/fixtures/version_1.manifest | split --lines 1 --filter "tr -d '\n' >\$FILE" - "$work/corpus/signature-"
sed -n '1,4p;$p' tests/fixtures/version_1.manifest >"$work/corpus/manifest"
sed -n '1,9p;$p' tests/fixtures/trace_v1.json | sed '9s/,$//' >"$work/corpus/trace"
grep -v -E '^\{"(kind|signature)".*\},$' tests/fixtures/snapshot_v1.json >"$work/corpus/snapshot"
printf 'g2mb2ic4ih9oc4kh3sh2ph1dh1n"a*2"\nic3iw8oc2ow6kw3 # b\n' >"$work/corpus/convolutions"
printf '2x3x4:1x4x5n"c"\n3x4:4x5\n' >"$work/corpus/matmuls"
cd "$work"
OMP_NUM_THREADS=1 ./fuzzer corpus "$root/tests/fuzz/found" -max_total_time="${1:-60}" -max_len=4096 \
  -timeout=10 -rss_limit_mb=2048 -print_final_stats=1
