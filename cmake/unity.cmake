# Replaces ops_sources by two units, since most of a file's time goes to PyTorch's headers. Not
# CMake's UNITY_BUILD, whose absolute paths keep ccache from sharing between checkouts.

# The files that use ATen's operators or its dispatcher go apart: those headers declare names, such
# as at::device_of, that would compete with ours.
foreach(source IN LISTS ops_sources)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
  file(STRINGS ${source} wide REGEX "^#include .(torch|ATen/ops|ATen/core/dispatch|ops/dispatch)/")
  if(wide)
    string(APPEND dispatch_includes "#include \"${name}\"  // NOLINT\n")
  else()
    string(APPEND other_includes "#include \"${name}\"  // NOLINT\n")
  endif()
endforeach()

file(CONFIGURE OUTPUT dispatch.cpp CONTENT "${dispatch_includes}")
file(CONFIGURE OUTPUT operators.cpp CONTENT "${other_includes}")
set(ops_sources ${PROJECT_BINARY_DIR}/dispatch.cpp ${PROJECT_BINARY_DIR}/operators.cpp)
