# Finds the LibTorch inside the installed PyTorch, or in TORCH_ROOT. find_package(Torch) is not used:
# for a CUDA build of PyTorch it fails without a toolkit, where this project builds for the CPU.

if(NOT Python_EXECUTABLE)
  find_program(Python_EXECUTABLE NAMES python3 python REQUIRED)
endif()

set(TORCH_PYTHON ${Python_EXECUTABLE})
# The second try looks past pip's build isolation, which hides the installed packages.
foreach(isolated "" "-I")
  if(NOT TORCH_ROOT)
    set(TORCH_PYTHON ${Python_EXECUTABLE} ${isolated})
    execute_process(
      COMMAND ${TORCH_PYTHON} -c
        "from importlib.util import find_spec; print(*find_spec('torch').submodule_search_locations)"
      OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
endforeach()
if(NOT EXISTS "${TORCH_ROOT}/version.py")
  message(FATAL_ERROR "torch-blit builds against the installed PyTorch, but ${Python_EXECUTABLE} "
                      "has none. Run `pip install torch` first.")
endif()

file(STRINGS ${TORCH_ROOT}/version.py line REGEX "^__version__")
string(REGEX MATCH "[0-9][^'\"]*" TORCH_VERSION "${line}")
file(STRINGS ${TORCH_ROOT}/version.py line REGEX "^cuda[: ]")
string(REGEX MATCH "[0-9]+\\.[0-9]+" TORCH_CUDA_VERSION "${line}")
if(TORCH_VERSION VERSION_LESS 2.11)
  message(FATAL_ERROR "torch-blit needs PyTorch 2.11 or later, but found ${TORCH_VERSION}")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${TORCH_ROOT}/version.py)

set(TORCH_CPU_LIBRARIES ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so
                        ${TORCH_ROOT}/lib/libshm.so)
set(TORCH_CUDA_LIBRARIES ${TORCH_ROOT}/lib/libtorch_cuda.so ${TORCH_ROOT}/lib/libc10_cuda.so)
