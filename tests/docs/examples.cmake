# Builds and runs every program in the README and the manual. A program is a
# ```cpp or ```c block; the ```text block right after it, if any, is what it must print.

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  file(READ ${page} text)
  get_filename_component(stem ${page} NAME_WE)
  set(count 0)
  while(text MATCHES "```(cpp|c)\n([^`]*)```\n(\n```text\n([^`]*)```)?(.*)")
    set(language ${CMAKE_MATCH_1})
    set(code "${CMAKE_MATCH_2}")
    set(output "${CMAKE_MATCH_4}")
    set(text "${CMAKE_MATCH_5}")
    math(EXPR count "${count} + 1")
    set(name example_${stem}_${count})
    set(library primcache)
    if(language STREQUAL "c")
      set(library primcache_c)
    endif()
    if(NOT TARGET ${library})
      continue()
    endif()
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.${language})
    file(CONFIGURE OUTPUT ${source} CONTENT "@code@" @ONLY)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${library})
    target_compile_options(${name} PRIVATE -O0)
    add_test(NAME Manual.${stem}_${count}
      COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${name}> "-DEXPECTED=${output}"
              -P ${CMAKE_CURRENT_LIST_DIR}/run_example.cmake)
  endwhile()
endforeach()

if(PRIMCACHE_ONEDNN_SYCL)
  # The page counts a CPU's compiles, and says why an asynchronous device has more.
  set_tests_properties(Manual.shapes_1 PROPERTIES DISABLED ON)
endif()
