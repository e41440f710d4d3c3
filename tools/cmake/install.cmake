# cmake --install, find_package(primcache), pkg-config and the CPack archive.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/primcache)
set(templates ${CMAKE_CURRENT_LIST_DIR})

set(libraries primcache)
if(TARGET primcache_c)
  list(APPEND libraries primcache_c)
endif()
install(TARGETS ${libraries} EXPORT primcache)
install(EXPORT primcache NAMESPACE primcache:: DESTINATION ${package_dir} FILE primcache-targets.cmake)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
# For a C program that has no DLPack of its own.
set(dlpack_dir ${CMAKE_INSTALL_LIBDIR}/primcache/include)
if(TARGET primcache_c AND PRIMCACHE_BUNDLE)
  install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION ${dlpack_dir}/dlpack)
endif()
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
configure_file(${templates}/primcache-config.cmake.in primcache-config.cmake @ONLY)
write_basic_package_version_file(primcache-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${templates}/onednn.cmake ${PROJECT_BINARY_DIR}/primcache-config.cmake
  ${PROJECT_BINARY_DIR}/primcache-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
set(pc_libraries -ldnnl)
set(pc_requires "absl_statusor, absl_inlined_vector")
if(NOT BUILD_SHARED_LIBS)
  string(APPEND pc_requires ", absl_flat_hash_map, absl_str_format, tbb")
  if(PRIMCACHE_ONEDNN_THREADS STREQUAL "OMP")
    string(APPEND pc_libraries " ${OpenMP_CXX_FLAGS}")
  endif()
  if(TARGET ittapi::ittnotify)
    string(APPEND pc_libraries " -littnotify")
  endif()
  string(APPEND pc_libraries " -pthread -ldl")
endif()
foreach(library IN LISTS libraries)
  configure_file(${templates}/${library}.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET ${libraries} APPEND PROPERTY INSTALL_RPATH $ORIGIN $ORIGIN/primcache)
if(TARGET primcache_onnx)
  set_property(TARGET primcache_onnx APPEND PROPERTY INSTALL_RPATH $ORIGIN $ORIGIN/primcache)
  install(TARGETS primcache_onnx LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET primcache_cli AND NOT PRIMCACHE_TOOL_IS_LEFT_OUT)
  # The tool gets a folder of the libraries that it loads, so that it outlives
  # the place where they were. Our shared libraries look there too, but
  # a copy that the process has loaded already comes first.
  set_property(TARGET primcache_cli APPEND PROPERTY INSTALL_RPATH
    $ORIGIN/${bin_to_lib} $ORIGIN/${bin_to_lib}/primcache)
  if(PRIMCACHE_BUNDLE)
    install(TARGETS primcache_cli RUNTIME_DEPENDENCY_SET loaded)
    install(RUNTIME_DEPENDENCY_SET loaded DESTINATION ${CMAKE_INSTALL_LIBDIR}/primcache
      PRE_EXCLUDE_REGEXES "^(ld-|libc\\.|libm\\.|libdl\\.|librt\\.|libpthread\\.)"
      POST_EXCLUDE_REGEXES "^/(usr/)?lib")
  else()
    install(TARGETS primcache_cli)
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME primcache-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
