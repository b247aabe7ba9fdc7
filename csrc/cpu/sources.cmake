file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)

# GCC vectorises a choice between floats only if nobody reads the exception flags. No result
# depends on this, so the C++ tests, which these properties do not reach, can do without it.
file(GLOB cpu_level_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/loops/*.cpp)
set_source_files_properties(${cpu_level_sources} PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
