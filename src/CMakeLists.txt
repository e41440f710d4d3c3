add_library(primcache)
add_library(primcache::primcache ALIAS primcache)
target_compile_features(primcache PUBLIC cxx_std_20)
target_include_directories(primcache PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(public_packages absl::status absl::statusor absl::inlined_vector
  absl::function_ref absl::span)
target_link_libraries(primcache PUBLIC ${public_packages} DNNL::dnnl)

primcache_layer(signature
  SOURCES key.cc layout.cc names.cc signature.cc text.cc
  LINKS ${public_packages} absl::strings)

primcache_layer(store
  SOURCES front_table.cc ledger.cc policy.cc store.cc
  LINKS ${public_packages} absl::cleanup absl::flat_hash_map absl::flat_hash_set
        TBB::tbb Threads::Threads)

primcache_layer(device
  SOURCES engine.cc guard.cc onednn_cache.cc team.cc
  USES signature
  LINKS DNNL::dnnl ${OpenMP_CXX_LIBRARIES})

primcache_layer(ops
  SOURCES builder.cc check.cc choice.cc family.cc footprint.cc native.cc packing.cc
          plan.cc staging.cc window.cc
          convolution.cc eltwise.cc inner_product.cc matmul.cc reorder.cc softmax.cc
  USES device signature)

primcache_layer(runtime
  SOURCES binding.cc buffer_rules.cc call.cc context.cc custom.cc execute.cc
          runtime.cc settings.cc this_thread.cc typed_ops.cc weights.cc worker.cc
  USES ops store
  LINKS ${CMAKE_DL_LIBS})
