# Decides whether to build the CUDA kernels, and for which GPUs. Reads the environment:
#   TORCH_BLIT_CUDA       1 insists on CUDA and 0 leaves it out.
#   TORCH_CUDA_ARCH_LIST  As for any PyTorch extension, such as "8.0;9.0+PTX".

find_program(BLIT_NVCC NAMES $ENV{CUDACXX} nvcc HINTS $ENV{CUDA_HOME}/bin PATHS /usr/local/cuda/bin
             NO_CACHE)
if(BLIT_NVCC)
  execute_process(COMMAND ${BLIT_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
  string(REGEX MATCH "release ([0-9]+)\\.[0-9]+" nvcc_release "${nvcc_banner}")
  set(nvcc_major ${CMAKE_MATCH_1})
endif()

set(BLIT_WITH_CUDA OFF)
if("$ENV{TORCH_BLIT_CUDA}" STREQUAL "0")
  set(reason "TORCH_BLIT_CUDA is 0")
elseif(NOT TORCH_CUDA_VERSION)
  set(reason "PyTorch ${TORCH_VERSION} has no CUDA")
elseif(NOT BLIT_NVCC)
  set(reason "nvcc was not found")
elseif(NOT TORCH_CUDA_VERSION MATCHES "^${nvcc_major}\\.")
  set(reason "PyTorch uses CUDA ${TORCH_CUDA_VERSION}, but nvcc is ${nvcc_release}")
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

set(wanted "$ENV{TORCH_CUDA_ARCH_LIST}")
if(NOT wanted)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE wanted RESULT_VARIABLE no_gpu ERROR_QUIET)
  if(no_gpu OR NOT wanted MATCHES "^[0-9]")
    set(wanted "8.0;9.0+PTX")
  endif()
endif()
string(REGEX MATCHALL "[^; \n]+" wanted "${wanted}")
list(REMOVE_DUPLICATES wanted)
list(JOIN wanted " " BLIT_CUDA_ARCHITECTURES)

set(CMAKE_CUDA_ARCHITECTURES "")
foreach(entry IN LISTS wanted)
  if(NOT entry MATCHES "^([0-9]+)\\.([0-9][af]?)(\\+PTX)?$")
    message(FATAL_ERROR "TORCH_CUDA_ARCH_LIST has '${entry}', but takes entries like 9.0 or 9.0+PTX")
  endif()
  if(CMAKE_MATCH_3)
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
  else()
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-real)
  endif()
endforeach()

set(CMAKE_CUDA_COMPILER ${BLIT_NVCC})
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)  # The one that PyTorch has loaded.
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(BLIT_CUDA_VERSION ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR})
message(NOTICE "torch-blit: building with CUDA ${BLIT_CUDA_VERSION} for ${BLIT_CUDA_ARCHITECTURES}")
