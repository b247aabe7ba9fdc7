cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(TorchBlit VERSION ${version} LANGUAGES CXX)

option(TORCH_BLIT_TESTS "Build the C++ tests instead of the library" OFF)
option(TORCH_BLIT_FIT_TILES "Add the programs that fit the tiles' cost model" OFF)
option(TORCH_BLIT_UNITY "Compile ops/ as two units: quicker once, slower after an edit" OFF)
option(TORCH_BLIT_WERROR "Treat warnings as errors" OFF)
set(TORCH_BLIT_WHEEL_PART "" CACHE STRING "For tools/build_wheel.py: core, or the cpu or cuda operators")

if(NOT CMAKE_BUILD_TYPE AND NOT TORCH_BLIT_TESTS)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(cmake/torch.cmake)

add_library(blit_options INTERFACE)
target_include_directories(blit_options INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(blit_options SYSTEM INTERFACE ${TORCH_ROOT}/include)
# As a flag, because CMake knows C++20 for nvcc only from 3.25.2.
target_compile_options(blit_options INTERFACE -std=c++20)
# sequence_ rounds its product before the sum, so the compiler may not fuse them.
target_compile_options(blit_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-ffp-contract=off;$<$<BOOL:${TORCH_BLIT_WERROR}>:-Werror>>")
# GCC 12 raises these two falsely, on InlineVector and on std::string.
target_compile_options(blit_options INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized;-Wno-restrict>")

if(TORCH_BLIT_TESTS)
  enable_testing()
  find_package(GTest)
  if(GTest_FOUND)
    add_subdirectory(csrc)
    add_subdirectory(test/cpp)
  else()
    message(NOTICE "torch-blit: the C++ tests will be skipped, because GoogleTest was not found")
    add_test(NAME blit_tests COMMAND ${CMAKE_COMMAND} -E echo "needs GoogleTest")
    set_tests_properties(blit_tests PROPERTIES SKIP_REGULAR_EXPRESSION "needs GoogleTest")
  endif()
  return()
endif()

include(cmake/cuda.cmake)
include(cmake/kernels.cmake)
if(TORCH_BLIT_WHEEL_PART STREQUAL "core")
  return()
endif()

if(TORCH_BLIT_FIT_TILES)
  add_subdirectory(tools/fit_tiles)
endif()

set(BLIT_LIBRARY_DIR lib)
if(TORCH_BLIT_WHEEL_PART)
  # The loader and the CMake package work out the same name.
  string(REGEX REPLACE "^([0-9]+)\\.([0-9]+).*" "torch_\\1_\\2" release ${TORCH_VERSION})
  set(BLIT_LIBRARY_DIR lib/${release}_${TORCH_BLIT_WHEEL_PART})
endif()

file(GLOB_RECURSE ops_sources CONFIGURE_DEPENDS ops/*.cpp)
if(NOT BLIT_WITH_CUDA)
  list(FILTER ops_sources EXCLUDE REGEX
       "/ops/(operators/pinning|runtime/(cuda_runtime|pinned|driver|streams))\\.cpp$")
endif()

if(TORCH_BLIT_UNITY)
  include(cmake/unity.cmake)
endif()

add_library(torch_blit SHARED ${ops_sources})
target_link_libraries(torch_blit PRIVATE blit_kernels ${TORCH_CPU_LIBRARIES}
                      "$<$<BOOL:${BLIT_WITH_CUDA}>:${TORCH_CUDA_LIBRARIES}>")
target_link_options(torch_blit PRIVATE LINKER:--no-undefined)

include(cmake/binding.cmake)

# The loader reads this before the library, to catch a PyTorch other than the one built for.
file(CONFIGURE OUTPUT build_info.json CONTENT [[{
  "version": "@PROJECT_VERSION@",
  "torch": "@TORCH_VERSION@",
  "cuda": "@BLIT_CUDA_VERSION@",
  "architectures": "@BLIT_CUDA_ARCHITECTURES@",
  "compiler": "@CMAKE_CXX_COMPILER_ID@ @CMAKE_CXX_COMPILER_VERSION@"
}
]] @ONLY)

install(TARGETS torch_blit LIBRARY DESTINATION ${BLIT_LIBRARY_DIR})
install(FILES ${PROJECT_BINARY_DIR}/build_info.json DESTINATION ${BLIT_LIBRARY_DIR})
include(cmake/package.cmake)
