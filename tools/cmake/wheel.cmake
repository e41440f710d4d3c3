# For `pip install`: finds Python, and fetches the libraries that the wheel is built on.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
set(PRIMCACHE_WHEEL_LIBRARIES ${PROJECT_BINARY_DIR}/libraries)
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${Python_EXECUTABLE}
  ${PROJECT_SOURCE_DIR}/tools/wheel/libraries.py ${PRIMCACHE_WHEEL_LIBRARIES})
list(PREPEND CMAKE_PREFIX_PATH ${PRIMCACHE_WHEEL_LIBRARIES})
