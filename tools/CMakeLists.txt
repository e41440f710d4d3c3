# Everything here sees primcache's public headers only.

# All of the command-line tool but main(), so that tests can reach it.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cc)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.cc$")
add_library(primcache_cli_parts STATIC ${cli_sources})
target_include_directories(primcache_cli_parts PUBLIC .)
target_link_libraries(primcache_cli_parts PUBLIC primcache absl::cleanup
  absl::flat_hash_map absl::flat_hash_set absl::str_format absl::strings
  ftxui::component nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB LibArchive::LibArchive
  ${PRIMCACHE_ARCHIVE_NEEDS} ${CMAKE_DL_LIBS})

add_executable(primcache_cli cli/main.cc)
set_target_properties(primcache_cli PROPERTIES OUTPUT_NAME primcache ENABLE_EXPORTS ON)
target_compile_definitions(primcache_cli PRIVATE PRIMCACHE_VERSION="${PROJECT_VERSION}")
target_link_libraries(primcache_cli PRIVATE primcache_cli_parts CLI11::CLI11)
# Parsing flags needs no speed, and optimising CLI11 takes half a minute.
set_source_files_properties(cli/main.cc PROPERTIES COMPILE_OPTIONS -O0
  SKIP_PRECOMPILE_HEADERS ON)

add_custom_target(primcache_programs)
if(PRIMCACHE_TOOL_IS_LEFT_OUT)
  set_target_properties(primcache_cli primcache_cli_parts PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  add_dependencies(primcache_programs primcache_cli)
endif()
target_precompile_headers(primcache_cli_parts REUSE_FROM primcache_headers)

add_library(primcache_paddle_kernels STATIC examples/paddle_style/kernels.cc)
target_include_directories(primcache_paddle_kernels PUBLIC .)
target_link_libraries(primcache_paddle_kernels PUBLIC primcache)
target_precompile_headers(primcache_paddle_kernels REUSE_FROM primcache_headers)

# It takes primcache's symbols from the program that loads it.
add_library(primcache_resource_plugin MODULE examples/resource_plugin/resource_plugin.cc)
target_include_directories(primcache_resource_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(primcache_resource_plugin PRIVATE absl::statusor)
target_precompile_headers(primcache_resource_plugin REUSE_FROM primcache_headers)
set_target_properties(primcache_resource_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_dependencies(primcache_programs primcache_resource_plugin)

# A sanitizer would only distort what the benchmarks measure.
if(NOT PRIMCACHE_SANITIZER)
  file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cc)
  add_executable(primcache-bench ${bench_sources})
  target_link_libraries(primcache-bench PRIVATE primcache_cli_parts primcache_paddle_kernels
    benchmark::benchmark ${openmp_libraries})
  set_source_files_properties(bench/verifying.cc PROPERTIES
    COMPILE_DEFINITIONS PRIMCACHE_DATA_DIR="${PROJECT_SOURCE_DIR}/../shared/data")
  target_precompile_headers(primcache-bench REUSE_FROM primcache_headers)
  add_dependencies(primcache_programs primcache-bench)
endif()

if(TARGET primcache_c)
  add_dependencies(primcache_programs primcache_c)
endif()

# The sanitizer builds test the library, and would only take longer with these.
if(NOT PRIMCACHE_SANITIZER)
  add_library(example_reader STATIC examples/safetensors.cc)
  target_include_directories(example_reader PUBLIC .)
  target_link_libraries(example_reader PUBLIC primcache absl::str_format absl::strings
    nlohmann_json::nlohmann_json Threads::Threads)
  target_precompile_headers(example_reader REUSE_FROM primcache_headers)
  foreach(engine minilm decoder)
    file(GLOB sources CONFIGURE_DEPENDS examples/${engine}/*.cc)
    list(FILTER sources EXCLUDE REGEX "/(main|for_python)\\.cc$")
    add_library(${engine} STATIC ${sources})
    target_link_libraries(${engine} PUBLIC example_reader)
    target_precompile_headers(${engine} REUSE_FROM primcache_headers)
    add_executable(primcache-${engine} examples/${engine}/main.cc)
    add_library(${engine}_for_python MODULE examples/${engine}/for_python.cc)
    set_target_properties(${engine}_for_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    foreach(target primcache-${engine} ${engine}_for_python)
      target_link_libraries(${target} PRIVATE ${engine})
      target_precompile_headers(${target} REUSE_FROM primcache_headers)
      add_dependencies(primcache_programs ${target})
    endforeach()
  endforeach()
endif()
