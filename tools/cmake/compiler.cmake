# Compiler settings for this project's own directories.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# For programs too, so that they can share the precompiled headers. Not -fno-plt:
# with that, the loader refuses an older oneDNN before we can say what is wrong.
add_compile_options(-fPIC -fno-semantic-interposition -fvisibility=hidden)
# -O3 doubles the build time and measures no faster.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${PRIMCACHE_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports faults inside std::string and absl::InlinedVector that cannot happen.
  add_compile_options(-Wno-restrict -Wno-array-bounds -Wno-maybe-uninitialized)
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
  set(PRIMCACHE_SANITIZER_OPTIONS ${sanitizer_flags} -g1 -fno-omit-frame-pointer)
  add_compile_options(${PRIMCACHE_SANITIZER_OPTIONS})
  add_compile_definitions(NDEBUG NDEBUG_SANITIZER)
  add_link_options(${sanitizer_flags})
endif()

# primcache_unite(TARGET) compiles each of the target's folders as one file. Most of
# the compiler's time goes on templates that every file instantiates again. So names
# in anonymous namespaces must differ within a folder.
function(primcache_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # It takes each file for a header, in which an anonymous namespace would be a fault.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${folder}")
  endforeach()
endfunction()

set(PRIMCACHE_OUTSIDE_HEADERS
  <algorithm> <atomic> <chrono> <functional> <map> <memory> <mutex> <span> <thread>
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
  <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/strings/str_split.h>
  <oneapi/dnnl/dnnl.hpp>)

# primcache_precompile(NAME HEADERS ... LINKS ...) precompiles outside headers
# once, for targets that then pass NAME to target_precompile_headers(REUSE_FROM).
# Parsing them is otherwise two thirds of the build.
function(primcache_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LINKS")
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE absl::statusor DNNL::dnnl ${arg_LINKS})
  target_precompile_headers(${name} PRIVATE ${PRIMCACHE_OUTSIDE_HEADERS} ${arg_HEADERS})
endfunction()

primcache_precompile(primcache_headers)
