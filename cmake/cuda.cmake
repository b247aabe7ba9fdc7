# Decides whether to build the CUDA kernels, and for which GPUs. Reads the environment:
#   TORCH_BLIT_CUDA       1 insists on CUDA and 0 leaves it out.
#   TORCH_CUDA_ARCH_LIST  As for any PyTorch extension, such as "8.0;9.0+PTX" or "Ampere".

find_program(BLIT_NVCC NAMES $ENV{CUDACXX} nvcc HINTS $ENV{CUDA_HOME}/bin PATHS /usr/local/cuda/bin
             NO_CACHE)
if(BLIT_NVCC)
  execute_process(COMMAND ${BLIT_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
  string(REGEX MATCH "release (([0-9]+)\\.[0-9]+)" nvcc_release "${nvcc_banner}")
  set(nvcc_version ${CMAKE_MATCH_1})
  set(nvcc_major ${CMAKE_MATCH_2})
endif()

set(BLIT_WITH_CUDA OFF)
if("$ENV{TORCH_BLIT_CUDA}" STREQUAL "0")
  set(reason "TORCH_BLIT_CUDA is 0")
elseif(NOT TORCH_CUDA_VERSION)
  set(reason "PyTorch ${TORCH_VERSION} has no CUDA")
elseif(NOT BLIT_NVCC)
  set(reason "nvcc was not found")
elseif(NOT TORCH_BLIT_WHEEL_PART AND NOT TORCH_CUDA_VERSION MATCHES "^${nvcc_major}\\.")
  # The wheel has a runtime of its own, and a source build shares PyTorch's.
  set(reason "PyTorch uses CUDA ${TORCH_CUDA_VERSION}, but nvcc is ${nvcc_release}")
elseif(nvcc_version VERSION_LESS 12.5)  # For cudaGetDriverEntryPointByVersion.
  set(reason "nvcc is ${nvcc_release}, and 12.5 or later is needed")
else()
  set(BLIT_WITH_CUDA ON)
endif()

if(NOT BLIT_WITH_CUDA)
  if("$ENV{TORCH_BLIT_CUDA}" STREQUAL "1")
    message(FATAL_ERROR "TORCH_BLIT_CUDA is 1, but ${reason}")
  endif()
  message(NOTICE "torch-blit: building for the CPU alone, because ${reason}")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/architectures.cmake)
choose_architectures(${BLIT_NVCC})
message(NOTICE "torch-blit: building with CUDA ${nvcc_version} for ${BLIT_CUDA_ARCHITECTURES}")
set(BLIT_CUDA_VERSION ${nvcc_version})
