add_library(primcache)
add_library(primcache::primcache ALIAS primcache)
target_compile_features(primcache PUBLIC cxx_std_20)
target_include_directories(primcache PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(public_packages absl::status absl::statusor absl::inlined_vector
  absl::function_ref absl::span)
target_link_libraries(primcache PUBLIC ${public_packages} DNNL::dnnl)

primcache_layer(process
  LINKS ${public_packages} absl::cleanup absl::strings Threads::Threads)

primcache_layer(signature
  LINKS ${public_packages} absl::strings)

primcache_layer(store
  USES process
  LINKS ${public_packages} absl::cleanup absl::flat_hash_map absl::flat_hash_set
        TBB::tbb Threads::Threads)

primcache_layer(device
  USES process signature
  LINKS DNNL::dnnl TBB::tbb ${OpenMP_CXX_LIB_NAMES} ${CMAKE_DL_LIBS})

primcache_layer(trace
  USES process
  LINKS ${public_packages} absl::cleanup absl::str_format absl::strings)
if(TARGET ittapi::ittnotify)
  target_link_libraries(primcache_trace PUBLIC ittapi::ittnotify)
  target_link_libraries(primcache PRIVATE ittapi::ittnotify)
  set_source_files_properties(trace/itt_profiler.cc PROPERTIES COMPILE_DEFINITIONS PRIMCACHE_HAVE_ITT)
endif()

primcache_layer(ops
  USES device signature)

primcache_layer(runtime
  USES ops store trace
  LINKS TBB::tbb ${CMAKE_DL_LIBS})

primcache_layer(paddle LINKS ${public_packages} absl::strings DNNL::dnnl)
