# Every outside package, with its oldest usable version. tools/setup/probe runs
# this same file to learn whether the system's packages will do.

find_package(Threads REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/onednn.cmake)
if(NOT TARGET TBB::tbb)
  find_package(TBB 2021.5 CONFIG REQUIRED)
endif()
if(NOT TARGET absl::statusor)
  find_package(absl CONFIG REQUIRED)
  # abseil's package only ever matches its own exact version.
  if(absl_VERSION AND absl_VERSION VERSION_LESS 20230802)
    message(FATAL_ERROR "abseil ${absl_VERSION} is too old; 20230802 or newer is needed")
  endif()
endif()
set(PRIMCACHE_OPENMP_LIBRARY "" CACHE STRING "The OpenMP that oneDNN ends up with, if not the compiler's")
if(PRIMCACHE_OPENMP_LIBRARY)
  set(openmp_libraries ${PRIMCACHE_OPENMP_LIBRARY})
elseif(PRIMCACHE_ONEDNN_THREADS STREQUAL "OMP")
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  set(openmp_libraries ${OpenMP_CXX_LIB_NAMES})
endif()

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(DLPACK_INCLUDE_DIR OR PRIMCACHE_BUILD_TESTS)
  option(PRIMCACHE_BUILD_C "Build the C interface, which needs DLPack's header" ON)
endif()
if(PRIMCACHE_BUILD_C AND NOT DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR "PRIMCACHE_BUILD_C needs dlpack/dlpack.h, of DLPack 0.7 or newer")
endif()

# Optional: the child profiler for VTune.
find_package(ittapi CONFIG QUIET)

if(PRIMCACHE_BUILD_TOOLS)
  find_package(ZLIB REQUIRED)
  find_package(CLI11 2.1 CONFIG REQUIRED)
  find_package(ftxui 6 CONFIG REQUIRED)
  find_package(nlohmann_json 3.10 CONFIG REQUIRED)
  find_package(benchmark 1.8 CONFIG REQUIRED)
endif()
if(PRIMCACHE_BUILD_TESTS)
  find_package(GTest 1.12 CONFIG REQUIRED)
endif()
