# Builds and runs every C++ program in the README and the manual. A program is a
# ```cpp block; the ```text block right after it, if any, is what it must print.

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  file(READ ${page} text)
  get_filename_component(stem ${page} NAME_WE)
  set(count 0)
  while(text MATCHES "```cpp\n([^`]*)```\n(\n```text\n([^`]*)```)?(.*)")
    set(code "${CMAKE_MATCH_1}")
    set(output "${CMAKE_MATCH_3}")
    set(text "${CMAKE_MATCH_4}")
    math(EXPR count "${count} + 1")
    set(name example_${stem}_${count})
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
    file(CONFIGURE OUTPUT ${source} CONTENT "@code@" @ONLY)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE primcache)
    target_compile_options(${name} PRIVATE -O0)
    add_test(NAME Manual.${stem}_${count}
      COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${name}> "-DEXPECTED=${output}"
              -P ${CMAKE_CURRENT_LIST_DIR}/run_example.cmake)
  endwhile()
endforeach()
