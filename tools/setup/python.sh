# shellcheck shell=bash
# Builds the wheel as pip does for a user, and tests it. Sourced after build.sh.

# install_wheel ENVIRONMENT [BUILD_TYPE]: brings the wheel up to date, and installs it there.
install_wheel() {
  local dir=${root:?}/build/wheel${2:+-$2}
  say "building the wheel in ${dir#"$root"/}"
  mkdir -p "$dir"
  rm -f "$dir"/*.whl
  logged "$dir.log" "$1/bin/pip" wheel --verbose --no-deps --wheel-dir "$dir" \
    --config-settings "build-dir=$dir/cmake" --config-settings "cmake.build-type=${2:-Release}" \
    --config-settings "cmake.define.PRIMCACHE_WERROR=${PRIMCACHE_WERROR:-OFF}" "$root"
  logged "$dir.log" "$1/bin/pip" install --force-reinstall --no-deps "$dir"/*.whl
}

test_python() (
  local linters
  mapfile -t linters < <(sed -nE 's/^(ruff|mypy)=/\1==/p' "${root:?}/tools/setup/linters.txt")
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  python_environment "$work/env" numpy pytest==9.0.2 "${linters[@]}"
  # Unoptimised, it builds in half the time.
  install_wheel "$work/env" None
  cd "$work" || return
  env/bin/pytest -q -rs -p no:cacheprovider "$root/tests/python" "$@"
  env/bin/python "$root/tests/compatibility/python_0_3.py"
  env/bin/ruff check --quiet --no-cache "$root"/{src,tests}/python
  # The package as installed, and against NumPy's own types.
  env/bin/mypy --strict --ignore-missing-imports --package primcache
)
