#!/usr/bin/env bash
# older_openmp.sh PROGRAM ARGUMENT...
# Runs a program as under a PyTorch that ships a libgomp older than OpenMP 5.0,
# which is loaded ahead of the program's own.
set -euo pipefail
own=$(ldd "$1" | awk '$1 ~ /^libgomp/ { print $3 }')
[[ -n $own ]] || exit 77
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
LC_ALL=C sed 's/omp_pause_resource_all/omp_pause_resource_off/g; s/libgomp\.so\.1/libgold.so.1/g' \
  "$own" >"$folder/libgold.so.1"
LD_PRELOAD=$folder/libgold.so.1 "$@"
