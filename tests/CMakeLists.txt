include(GoogleTest)

# Test bodies are not worth optimising; the reference loops are.
file(GLOB loops CONFIGURE_DEPENDS support/array.cc support/reference*.cc)
set_source_files_properties(${loops} PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

file(GLOB bodies CONFIGURE_DEPENDS */*_test.cc)
file(GLOB checked CONFIGURE_DEPENDS support/*.cc fuzz/parsers.cc device/*_test.cc paddle/*_test.cc fuzz/*_test.cc sizing/*_test.cc)
list(REMOVE_ITEM bodies ${checked})
if(PRIMCACHE_TOOL_IS_LEFT_OUT)
  # The other folders here start no threads.
  list(FILTER bodies EXCLUDE REGEX "/tests/(cli|ops|signature|verify)/|/(image|snake|steps)_test")
  list(FILTER checked EXCLUDE REGEX "/tests/fuzz/")
  string(CONCAT left_out :Device.AMissingXpu*:Device.AreListed*:Threads.ThatOpenMp*
    :Snapshot.ToStandardOutput*:ResourcePlugin.*:IttProfiler.*)
else()
  set(tool_parts primcache_cli_parts)
endif()
set(tested ${tool_parts} primcache_paddle_kernels GTest::gtest absl::str_format absl::strings
  nlohmann_json::nlohmann_json TBB::tbb ${openmp_libraries} ${CMAKE_DL_LIBS})
add_library(primcache_test_bodies STATIC ${bodies})
add_executable(primcache_tests ${checked})
foreach(target primcache_test_bodies primcache_tests)
  target_compile_options(${target} PRIVATE -O0)
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(${target} PRIVATE ${tested})
  target_precompile_headers(${target} PRIVATE ${PRIMCACHE_OUTSIDE_HEADERS}
    <gtest/gtest.h> <nlohmann/json.hpp> <random>)
  primcache_unite(${target})
endforeach()
# ASan need not watch the bodies, so they can be the plain build's objects. It does watch the
# Paddle layer, which is templates, and the tests that ask whether it is on. So it must any that use
# runtime::BufferRules, whose absl::FixedArray is larger under it. The bodies are linked last,
# so that an inline function is the library's copy, which it watches too.
if(PRIMCACHE_SANITIZER STREQUAL "address")
  get_target_property(options primcache_test_bodies COMPILE_OPTIONS)
  list(REMOVE_ITEM options ${PRIMCACHE_SANITIZER_OPTIONS})
  set_target_properties(primcache_test_bodies PROPERTIES COMPILE_OPTIONS "${options}")
endif()
target_link_libraries(primcache_tests PRIVATE primcache
  -Wl,--whole-archive primcache_test_bodies -Wl,--no-whole-archive GTest::gtest_main)
set_source_files_properties(support/shell.cc PROPERTIES COMPILE_DEFINITIONS
  "PRIMCACHE_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";PRIMCACHE_BIN_DIR=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\"")
add_dependencies(primcache_tests primcache_programs)
set_target_properties(primcache_tests PROPERTIES ENABLE_EXPORTS ON)

if(TARGET ittapi::ittnotify)
  add_library(primcache_itt_collector MODULE trace/itt_collector.cc)
  target_link_libraries(primcache_itt_collector PRIVATE ittapi::ittnotify)
  target_compile_options(primcache_itt_collector PRIVATE -fvisibility=default)
  set_target_properties(primcache_itt_collector PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  add_dependencies(primcache_tests primcache_itt_collector)
endif()

primcache_precompile(primcache_program_headers HEADERS <iostream> <primcache/primcache.h> LINKS primcache)
target_compile_options(primcache_program_headers PRIVATE -O0)

# primcache_program(NAME SOURCE) builds a test that needs a process to itself.
function(primcache_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE primcache Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} REUSE_FROM primcache_program_headers)
endfunction()

primcache_program(stress stress/stress_main.cc)
target_sources(stress PRIVATE support/delaying.cc)
target_include_directories(stress PRIVATE . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tools)
foreach(mode shared exact adaptive)
  add_test(NAME Stress.EverythingAtOnce.${mode} COMMAND stress 4)
  set_tests_properties(Stress.EverythingAtOnce.${mode} PROPERTIES
    ENVIRONMENT "OMP_WAIT_POLICY=passive;PRIMCACHE_SHAPES=${mode}")
endforeach()

if(TARGET primcache_c AND PRIMCACHE_ONEDNN_VERSION VERSION_GREATER_EQUAL 3.9)
  foreach(part ops settings)
    add_executable(c_${part} capi/${part}_main.c)
    set_target_properties(c_${part} PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)
    target_link_libraries(c_${part} PRIVATE primcache::c DNNL::dnnl m)
    add_test(NAME CInterface.${part} COMMAND c_${part})
  endforeach()
endif()

if(PRIMCACHE_SANITIZER)
  # These run long inside oneDNN, which no sanitizer sees into.
  string(APPEND left_out :Shared*:CommandLine.WithNoArguments*)
else()
  if(NOT PRIMCACHE_ONEDNN_SYCL)
    primcache_program(allocation_test runtime/allocation_main.cc)
    add_test(NAME Hit.AllocatesNothingOfOurs COMMAND allocation_test)
    primcache_program(no_memory_test stress/no_memory_main.cc)
    add_test(NAME NoMemory.IsAnErrorAndTheNextCallWorks COMMAND no_memory_test)
    set_tests_properties(NoMemory.IsAnErrorAndTheNextCallWorks PROPERTIES TIMEOUT 600
      ENVIRONMENT OMP_NUM_THREADS=1)
  endif()
  if(PRIMCACHE_ONEDNN_THREADS STREQUAL "OMP")
    primcache_program(region_test device/region_main.cc)
    target_link_libraries(region_test PRIVATE OpenMP::OpenMP_CXX)
    set_target_properties(region_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
    add_test(NAME Threads.OpsRunInsideTheHostsOpenMpRegion COMMAND region_test)
  endif()
  # The sanitizers' own runtimes do not survive a fork among threads.
  include(process/life.cmake)
  include(docs/examples.cmake)
endif()

if(PRIMCACHE_SANITIZER STREQUAL "thread")
  # Of the seeded searches, only this one has a second thread that TSan sees.
  string(APPEND left_out :*Agree*)
  add_test(NAME Background.AgreesWithPlainLoops
    COMMAND primcache_tests --gtest_filter=Background.AgreesWithPlainLoops)
  set_tests_properties(Background.AgreesWithPlainLoops PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
else()
  # Adaptive shapes run what one of the other two modes would.
  add_test(NAME Searches.AgreeWithShapes.exact COMMAND primcache_tests --gtest_brief=1
    "--gtest_filter=*Agree*:Reorder.*:KnownTrap.*-Shared*:Background.*:Sharing.*:Steps.*${left_out}")
  # Its cost has it start first.
  set_tests_properties(Searches.AgreeWithShapes.exact PROPERTIES TIMEOUT 900 COST 100
    ENVIRONMENT "PRIMCACHE_SHAPES=exact;OMP_WAIT_POLICY=passive")
  if(PRIMCACHE_SANITIZER)
    # Nearly all of its time is in oneDNN, too.
    set_property(TEST Searches.AgreeWithShapes.exact APPEND PROPERTY ENVIRONMENT PRIMCACHE_TEST_PERCENT=30)
  endif()
endif()

add_test(NAME SessionsAndBudgets.HoldWithShapes.exact COMMAND primcache_tests --gtest_brief=1
  "--gtest_filter=*Session*:*Budget*:Trim.*-${left_out}")
set_tests_properties(SessionsAndBudgets.HoldWithShapes.exact PROPERTIES
  ENVIRONMENT "PRIMCACHE_SHAPES=exact;OMP_WAIT_POLICY=passive")

# Tests run side by side, so OpenMP's threads must sleep and not spin.
gtest_discover_tests(primcache_tests TEST_FILTER "-${left_out}" DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 600 ENVIRONMENT OMP_WAIT_POLICY=passive)
