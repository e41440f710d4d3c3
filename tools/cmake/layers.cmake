# primcache_layer(NAME [USES layers...] [LINKS packages...])
#
# Builds src/NAME as the object library primcache_NAME. src/ itself is on no
# include path: each layer is reached through a directory that holds a link to
# it alone, so including a layer that is not in USES fails to compile.
function(primcache_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS")
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${view}/${name} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(TRANSFORM arg_USES PREPEND primcache_)
  add_library(primcache_${name} OBJECT ${sources})
  target_include_directories(primcache_${name} PUBLIC ${view} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(primcache_${name} PUBLIC ${arg_USES} ${arg_LINKS})
  target_precompile_headers(primcache_${name} REUSE_FROM primcache_headers)
  target_sources(primcache PRIVATE $<TARGET_OBJECTS:primcache_${name}>)
  target_link_libraries(primcache PRIVATE ${arg_LINKS})
endfunction()
