# Paddle custom operators on primcache. docs/frameworks.md says why it links so.
#
#   -DPADDLE_DIR=.../site-packages/paddle
#   -DDNNL_INCLUDE_DIR=<the headers of the oneDNN version that Paddle has>
cmake_minimum_required(VERSION 3.21)
project(primcache_paddle_ops LANGUAGES C CXX)

set(DNNL_LIBRARY ${PADDLE_DIR}/libs/libdnnl.so.3)
set(PRIMCACHE_OPENMP_LIBRARY ${PADDLE_DIR}/libs/libiomp5.so CACHE STRING "")
set(PRIMCACHE_BUILD_C OFF CACHE BOOL "")
add_subdirectory(../../.. primcache)

add_library(primcache_paddle_ops MODULE operators.cc ../paddle_style/kernels.cc)
target_include_directories(primcache_paddle_ops PRIVATE ../..)
target_include_directories(primcache_paddle_ops SYSTEM PRIVATE ${DNNL_INCLUDE_DIR} ${PADDLE_DIR}/include)
target_link_libraries(primcache_paddle_ops PRIVATE primcache::primcache
  ${PADDLE_DIR}/libs/libphi_core.so ${PADDLE_DIR}/libs/libphi.so ${PADDLE_DIR}/libs/libcommon.so)
