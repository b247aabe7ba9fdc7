# Installs the public header, and what find_package(TorchBlit) reads.

set(torch_library_names ${TORCH_CPU_LIBRARIES})
if(BLIT_WITH_CUDA)
  list(APPEND torch_library_names ${TORCH_CUDA_LIBRARIES})
endif()
list(TRANSFORM torch_library_names REPLACE ".*/" "")

include(CMakePackageConfigHelpers)
configure_file(cmake/TorchBlitConfig.cmake.in TorchBlitConfig.cmake @ONLY)
write_basic_package_version_file(TorchBlitConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/TorchBlitConfig.cmake
              ${PROJECT_BINARY_DIR}/TorchBlitConfigVersion.cmake DESTINATION share/cmake/TorchBlit)
install(DIRECTORY ops/include/ DESTINATION include)
