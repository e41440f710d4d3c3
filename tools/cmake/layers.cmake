# src/ itself is on no include path: each layer is reached through a directory
# that holds a link to it alone, so including another layer fails to compile.
function(primcache_view name result)
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${view}/${name} SYMBOLIC)
  set(${result} ${view} PARENT_SCOPE)
endfunction()

# primcache_layer(NAME [USES layers...] [LINKS packages...])
#
# Builds src/NAME as the object library primcache_NAME, a part of primcache.
function(primcache_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS")
  primcache_view(${name} view)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(TRANSFORM arg_USES PREPEND primcache_)
  add_library(primcache_${name} OBJECT ${sources})
  target_include_directories(primcache_${name} PUBLIC ${view} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(primcache_${name} PUBLIC ${arg_USES} ${arg_LINKS})
  target_precompile_headers(primcache_${name} REUSE_FROM primcache_headers)
  primcache_unite(primcache_${name})
  target_sources(primcache PRIVATE $<TARGET_OBJECTS:primcache_${name}>)
  target_link_libraries(primcache PRIVATE ${arg_LINKS})
endfunction()
