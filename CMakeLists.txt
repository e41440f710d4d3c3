cmake_minimum_required(VERSION 3.21)
file(READ include/primcache/version.h version_header)
string(REGEX MATCH "MAJOR ([0-9]+).*MINOR ([0-9]+).*PATCH ([0-9]+)" _ "${version_header}")
project(primcache VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3} LANGUAGES C CXX
        DESCRIPTION "A thread-safe, bounded cache of oneDNN primitives")

option(PRIMCACHE_BUILD_TOOLS "Build the command-line tool, benchmarks and examples"
       ${PROJECT_IS_TOP_LEVEL})
include(CMakeDependentOption)
cmake_dependent_option(PRIMCACHE_BUILD_TESTS "Build the tests, which reach inside the static library"
                       ON "PRIMCACHE_BUILD_TOOLS;NOT BUILD_SHARED_LIBS" OFF)
option(PRIMCACHE_INSTALL "Add the rules to install" ${PROJECT_IS_TOP_LEVEL})
option(PRIMCACHE_BUNDLE "Install the tool with the libraries that are not the system's" ON)
option(PRIMCACHE_WERROR "Treat warnings as errors" OFF)
set(PRIMCACHE_SANITIZER "" CACHE STRING "Empty, address (with undefined) or thread")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  include(tools/cmake/wheel.cmake)
endif()
include(tools/cmake/dependencies.cmake)
include(tools/cmake/compiler.cmake)
include(tools/cmake/layers.cmake)

# The command-line tool is a third of a sanitizer build's time, and has little to
# do with threads.
if(PRIMCACHE_SANITIZER STREQUAL "thread")
  set(PRIMCACHE_TOOL_IS_LEFT_OUT ON)
endif()

add_subdirectory(src)
if(PRIMCACHE_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(PRIMCACHE_WHEEL_LIBRARIES)
  add_subdirectory(src/python)
endif()
if(PRIMCACHE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(PRIMCACHE_INSTALL)
  include(tools/cmake/install.cmake)
endif()
