# A project outside the checkout. check.sh gives it its sources.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C CXX)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(primcache GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(primcache)
else()
  find_package(primcache 0.2 REQUIRED)
endif()

add_executable(readme readme.cc)
target_link_libraries(readme PRIVATE primcache::primcache)
add_executable(from_c c_0_2.c)
target_link_libraries(from_c PRIVATE primcache::c m)
add_executable(from_cpp cpp_0_2.cc)
target_link_libraries(from_cpp PRIVATE primcache::primcache)
