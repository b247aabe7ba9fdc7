# Replaces ops_sources by two units, since most of a file's time goes to PyTorch's headers. Not
# CMake's UNITY_BUILD, whose absolute paths keep ccache from sharing between checkouts.

foreach(source IN LISTS ops_sources)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
  if(name MATCHES "^ops/(operators|dispatch|background)/")
    string(APPEND operator_includes "#include \"${name}\"  // NOLINT\n")
  else()
    string(APPEND other_includes "#include \"${name}\"  // NOLINT\n")
  endif()
endforeach()

file(CONFIGURE OUTPUT operators.cpp CONTENT "${operator_includes}")
file(CONFIGURE OUTPUT runtime.cpp CONTENT "${other_includes}")
set(ops_sources ${PROJECT_BINARY_DIR}/operators.cpp ${PROJECT_BINARY_DIR}/runtime.cpp)
