# shellcheck shell=bash
# Other builds of oneDNN to test with. Sourced after build.sh.

# use_onednn BUILD: installs it, and adds to `settings` what CMake needs.
use_onednn() {
  local dir=${root:?}/build/onednn-$1
  case $1 in
    threadpool) conda_environment "$dir" 'onednn=3.13.4=threadpool*' ;;
    sycl)
      python_environment "$dir" onednn-devel==2026.1.0 intel-opencl-rt==2026.2.1
      # The wheels' libraries do not find each other, nor the CPU's driver.
      export LD_LIBRARY_PATH=$dir/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
      export OCL_ICD_FILENAMES=$dir/lib/libintelocl.so
      ;;
  esac
  # Links to oneDNN alone, so that the other libraries beside it are not taken
  # for ours, and searched first, since ours have a oneDNN beside them too.
  mkdir -p "$dir/alone/oneapi"
  ln -sfn "$dir/include/oneapi/dnnl" "$dir/alone/oneapi/dnnl"
  ln -sf "$dir"/lib/libdnnl.so* "$dir/alone"
  settings+=(-DDNNL_INCLUDE_DIR="$dir/alone" -DDNNL_LIBRARY="$dir/alone/libdnnl.so"
     -DCMAKE_BUILD_RPATH="$dir/alone")
}
