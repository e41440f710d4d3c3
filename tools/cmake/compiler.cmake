# Compiler settings for this project's own directories.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# -O3 doubles the build time and measures no faster.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${PRIMCACHE_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlaps inside std::string that cannot happen.
  add_compile_options(-Wno-restrict)
endif()

if(PRIMCACHE_SANITIZER STREQUAL "address")
  # A prebuilt abseil keeps the layout it has without sanitizers, and its
  # constexpr null checks do not compile under the three checks turned off here.
  set(sanitizer_flags -fsanitize=address,undefined -fno-sanitize-recover=all
      -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
elseif(PRIMCACHE_SANITIZER STREQUAL "thread")
  set(sanitizer_flags -fsanitize=thread)
elseif(PRIMCACHE_SANITIZER)
  message(FATAL_ERROR "PRIMCACHE_SANITIZER is '${PRIMCACHE_SANITIZER}'; use address or thread")
endif()
if(PRIMCACHE_SANITIZER)
  add_compile_options(${sanitizer_flags} -g1 -fno-omit-frame-pointer)
  add_compile_definitions(NDEBUG NDEBUG_SANITIZER)
  add_link_options(${sanitizer_flags})
endif()

# Packages built by a newer compiler bring the C++ runtime they need and load
# it at run time; the linker would hold them against the older one it knows.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_link_options(LINKER:--allow-shlib-undefined)
endif()
