# A target for each folder, in order. None links LibTorch.
function(add_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(blit_${name} STATIC EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(blit_${name} PUBLIC ${ARGN})
endfunction()

find_package(Threads REQUIRED)
add_folder(core blit_options)
add_folder(cpu blit_core)
add_folder(cuda blit_core)  # Without nvcc, only the host's half: the choice of walks and tiles.
add_folder(host blit_cpu Threads::Threads)
add_folder(exec blit_host blit_cuda)
add_folder(routes blit_exec)
add_folder(lists blit_routes)
add_folder(indexed blit_lists)
add_folder(scaled blit_lists)

# GCC vectorises a choice between floats only if nobody reads the exception flags.
file(GLOB cpu_level_sources CONFIGURE_DEPENDS cpu/loops/*.cpp)
set_source_files_properties(${cpu_level_sources} cpu/four_bit.cpp
  PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

if(BLIT_WITH_CUDA)
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS cuda/*.cu)
  target_sources(blit_cuda PRIVATE ${kernels})
  target_compile_options(blit_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xfatbin=-compress-all>")
  target_link_libraries(blit_cuda PUBLIC ${BLIT_CUDA_RUNTIME})
  target_compile_definitions(blit_exec PUBLIC BLIT_WITH_CUDA)
endif()
