# A short way from Python into the dispatcher, for long lists. The package works without it.

file(GLOB binding_source CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/binding.cpp)
if(NOT binding_source)
  return()
endif()

find_package(Python QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_Development.Module_FOUND)
  message(NOTICE "torch-blit: long lists will be slower to pass, because Python.h was not found")
  return()
endif()

Python_add_library(_binding MODULE ${binding_source})
if(TORCH_BLIT_WHEEL_PART)
  set_target_properties(_binding PROPERTIES SUFFIX .abi3.so)
endif()
target_link_libraries(_binding PRIVATE blit_options ${TORCH_ROOT}/lib/libtorch_python.so
                      ${TORCH_CPU_LIBRARIES})
# PyTorch's headers leave unused code of pybind11's behind, which is outside Python's stable ABI.
target_compile_options(_binding PRIVATE -ffunction-sections -fdata-sections)
target_link_options(_binding PRIVATE LINKER:--gc-sections)
install(TARGETS _binding LIBRARY DESTINATION ${BLIT_LIBRARY_DIR})
