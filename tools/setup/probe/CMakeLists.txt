# Configures only if every package that primcache needs is installed.
cmake_minimum_required(VERSION 3.21)
project(primcache_probe LANGUAGES C CXX)
set(PRIMCACHE_BUILD_TOOLS ON)
set(PRIMCACHE_BUILD_TESTS ON)
include(../../cmake/dependencies.cmake)
