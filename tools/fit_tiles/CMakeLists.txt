# The two programs of `make fit-tiles`.
function(add_program name source)
  add_executable(${name} EXCLUDE_FROM_ALL ${source} sample.cpp)
  target_link_libraries(${name} PRIVATE blit_cuda)
  set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH OFF)
endfunction()

add_program(fit_tiles fit.cpp)
if(BLIT_WITH_CUDA)
  add_program(sweep_tiles sweep.cpp)
endif()
