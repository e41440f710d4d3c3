# Finds oneDNN as DNNL::dnnl, and sets PRIMCACHE_ONEDNN_VERSION and
# PRIMCACHE_ONEDNN_THREADS (OMP, TBB, THREADPOOL or SEQ) from its headers.
#
# The embedder's own target comes first, then a CMake package, and then bare
# headers and a library, which is all that Intel's wheels and some frameworks
# ship. DNNL_INCLUDE_DIR and DNNL_LIBRARY name those outright.

if(NOT TARGET DNNL::dnnl AND TARGET dnnl)
  add_library(DNNL::dnnl ALIAS dnnl)
endif()
if(NOT TARGET DNNL::dnnl AND NOT DNNL_LIBRARY)
  find_package(dnnl CONFIG QUIET)
endif()
if(NOT TARGET DNNL::dnnl)
  find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
  find_library(DNNL_LIBRARY dnnl)
  if(NOT DNNL_INCLUDE_DIR OR NOT DNNL_LIBRARY)
    message(FATAL_ERROR "primcache needs oneDNN, oneTBB and abseil, and cannot find oneDNN. Add the "
      "place where they are to CMAKE_PREFIX_PATH; tools/run.sh puts them in build/env.")
  endif()
  add_library(DNNL::dnnl SHARED IMPORTED GLOBAL)
  set_target_properties(DNNL::dnnl PROPERTIES IMPORTED_LOCATION ${DNNL_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${DNNL_INCLUDE_DIR})
  # Another package's folder may hold the headers of another oneDNN.
  include_directories(BEFORE SYSTEM ${DNNL_INCLUDE_DIR})
endif()

function(primcache_read_onednn_headers)
  get_target_property(folders DNNL::dnnl INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM folders REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1")
  foreach(folder IN LISTS folders)
    foreach(header dnnl_version.h dnnl_config.h)
      if(EXISTS ${folder}/oneapi/dnnl/${header})
        file(READ ${folder}/oneapi/dnnl/${header} content)
        string(APPEND text "${content}")
      endif()
    endforeach()
  endforeach()
  if(NOT text MATCHES "#define DNNL_VERSION_MAJOR ([0-9]+).*#define DNNL_VERSION_MINOR ([0-9]+)")
    message(FATAL_ERROR "oneDNN's dnnl_version.h is in none of: ${folders}")
  endif()
  set(PRIMCACHE_ONEDNN_VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2} PARENT_SCOPE)
  string(REGEX MATCH "#define DNNL_CPU_THREADING_RUNTIME DNNL_RUNTIME_([A-Z]+)" _ "${text}")
  set(PRIMCACHE_ONEDNN_THREADS ${CMAKE_MATCH_1} PARENT_SCOPE)
  if(text MATCHES "#define DNNL_CPU_RUNTIME DNNL_RUNTIME_SYCL")
    set(PRIMCACHE_ONEDNN_SYCL ON PARENT_SCOPE)
  endif()
endfunction()
primcache_read_onednn_headers()
if(PRIMCACHE_ONEDNN_VERSION VERSION_LESS 3.6)
  message(FATAL_ERROR "oneDNN ${PRIMCACHE_ONEDNN_VERSION} is too old; 3.6 or newer is needed")
endif()
