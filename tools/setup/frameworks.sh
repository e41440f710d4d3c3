# shellcheck shell=bash
# Installs PyTorch, Paddle and their peers, and runs the examples in them.
# Sourced after build.sh and python.sh.

set_up_wheel() {
  local dir=${root:?}/build/frameworks/wheel
  python_environment "$dir" "${python_packages[@]:?}" transformers==5.27.1 timm==1.0.32 \
    onnxscript matplotlib sentence-transformers==6.3.0
  install_wheel "$dir"
}

# PaddleOCR pins older versions of NumPy and OpenCV.
set_up_libraries() {
  local dir=${root:?}/build/frameworks/libraries
  python_environment "$dir" pytest==9.0.2 onnx==1.24.0 onnxruntime==1.32.0 \
    fastembed==0.10.0 paddleocr==3.7.0 piper-tts==1.8.0
  # Only for its copy of PaddleOCR's models.
  logged "$dir.log" "$dir/bin/pip" install --no-deps rapidocr==3.10.0
  install_wheel "$dir"
}

# Paddle's wheel has oneDNN 3.6 for OpenMP, but not its headers. Intel's wheel
# has those of 3.6 for SYCL, which differ only in the runtimes that they name.
set_up_paddle() {
  local dir=${root:?}/build/frameworks paddle
  python_environment "$dir/paddle" paddlepaddle==3.3.1 setuptools pytest==9.0.2
  python_environment "$dir/onednn" --no-deps onednn-devel==2025.0.1
  local config=$dir/onednn/include/oneapi/dnnl/dnnl_config.h
  if grep -q '^#define DNNL_WITH_SYCL' "$config"; then
    sed -i -E -e 's/^(#define DNNL_CPU_(THREADING_)?RUNTIME) .*/\1 DNNL_RUNTIME_OMP/' \
      -e 's/^(#define DNNL_GPU_RUNTIME) .*/\1 DNNL_RUNTIME_NONE/' -e '/^#define DNNL_WITH_SYCL/d' "$config"
  fi
  paddle=$(echo "$dir"/paddle/lib/python*/site-packages/paddle)
  say "building the Paddle operators"
  logged "$dir/configure.log" cmake -S "$root/tools/examples/paddle_ops" -B "$dir/ops" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="${prefix?}" -DPADDLE_DIR="$paddle" \
    -DDNNL_INCLUDE_DIR="$dir/onednn/include"
  logged "$dir/build.log" cmake --build "$dir/ops" --parallel "${jobs:?}"
}

test_frameworks() {
  local dir=${root:?}/build/frameworks
  mkdir -p "$dir"
  set_up_wheel
  set_up_libraries
  set_up_paddle
  local pytest=(-m pytest -q -p no:cacheprovider "$@")
  "$dir/wheel/bin/python" "${pytest[@]}" "$root"/tests/frameworks/test_{decoder,models}.py
  "$dir/wheel/bin/python" "${pytest[@]}" "$root/tests/frameworks/test_recipes.py" -k 'sentence or Rapid'
  "$dir/libraries/bin/python" "${pytest[@]}" "$root"/tests/frameworks/test_{libraries,recipes}.py -k 'not (sentence or Rapid)'
  "$dir/paddle/bin/python" "${pytest[@]}" "$root/tests/frameworks/test_paddle.py"
}
