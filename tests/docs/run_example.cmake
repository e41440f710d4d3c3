# Fails unless PROGRAM exits with 0 and, if EXPECTED is not empty, prints that.
execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
if(NOT EXPECTED STREQUAL "" AND NOT output STREQUAL EXPECTED)
  message(FATAL_ERROR "It printed\n${output}\nbut the page says\n${EXPECTED}")
endif()
