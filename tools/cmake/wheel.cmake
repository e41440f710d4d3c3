# For `pip install`: finds Python, and fetches the libraries that the wheel is built on.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
set(PRIMCACHE_WHEEL_LIBRARIES ${PROJECT_BINARY_DIR}/libraries)
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${Python_EXECUTABLE}
  ${PROJECT_SOURCE_DIR}/tools/wheel/libraries.py ${PRIMCACHE_WHEEL_LIBRARIES})
list(PREPEND CMAKE_PREFIX_PATH ${PRIMCACHE_WHEEL_LIBRARIES})

# The shared libarchive would bring ICU, which is large, and LZO, which is under the GPL.
# The parts that the tool uses need neither.
set(LibArchive_LIBRARY ${PRIMCACHE_WHEEL_LIBRARIES}/lib/libarchive.a)
set(PRIMCACHE_ARCHIVE_NEEDS libbz2.so libz.so libzstd.so)
list(TRANSFORM PRIMCACHE_ARCHIVE_NEEDS PREPEND ${PRIMCACHE_WHEEL_LIBRARIES}/lib/)
set(PRIMCACHE_ARCHIVE_SOURCES ${PROJECT_SOURCE_DIR}/tools/wheel/no_ciphers.c)
