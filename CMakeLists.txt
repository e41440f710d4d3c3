cmake_minimum_required(VERSION 3.21)
project(primcache VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A thread-safe, bounded cache of oneDNN primitives")

option(PRIMCACHE_BUILD_TOOLS "Build the command-line tool, benchmarks and examples"
       ${PROJECT_IS_TOP_LEVEL})
option(PRIMCACHE_BUILD_TESTS "Build the tests" ${PRIMCACHE_BUILD_TOOLS})
option(PRIMCACHE_WERROR "Treat warnings as errors" OFF)
set(PRIMCACHE_SANITIZER "" CACHE STRING "Empty, address (with undefined) or thread")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(tools/cmake/dependencies.cmake)
include(tools/cmake/compiler.cmake)
include(tools/cmake/layers.cmake)

add_subdirectory(src)
if(PRIMCACHE_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(PRIMCACHE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
