# The tests need no GPU, no nvcc and, of PyTorch, only its header-only number types.
set(TORCH_BLIT_SANITIZER "address,undefined" CACHE STRING "For -fsanitize, such as thread")
option(TORCH_BLIT_TEST_KERNELS "Include the long runs of CUDA kernels on the host" ON)

# For csrc/ too. Kernels reinterpret their shared memory, as CUDA allows.
target_compile_options(blit_options INTERFACE -O1 -g1 -fno-strict-aliasing
                       -fsanitize=${TORCH_BLIT_SANITIZER} -fno-sanitize-recover=all)
target_link_options(blit_options INTERFACE -fsanitize=${TORCH_BLIT_SANITIZER})

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
if(TORCH_BLIT_SANITIZER STREQUAL "thread")
  # These start no threads, or none that share memory.
  list(FILTER test_sources EXCLUDE REGEX
       "/(hash|overlap|planner|cuda_(batch|four_bit|padding|thin_rows))_test.cpp$")
endif()
if(NOT TORCH_BLIT_TEST_KERNELS)
  list(FILTER test_sources EXCLUDE REGEX "/cuda_(kernels|parts|scaled|tiles)_test.cpp$")
endif()
add_executable(blit_tests ${test_sources})
target_link_libraries(blit_tests PRIVATE blit_indexed blit_scaled blit_cuda GTest::gtest_main)
add_test(NAME blit_tests COMMAND blit_tests)
