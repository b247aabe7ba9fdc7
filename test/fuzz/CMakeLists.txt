# A project of its own, because libFuzzer needs Clang. The planner needs nothing of PyTorch's.
cmake_minimum_required(VERSION 3.25)
project(TorchBlitFuzz LANGUAGES CXX)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(core layout.cpp overlap.cpp plan.cpp planner.cpp)
list(TRANSFORM core PREPEND ${root}/csrc/core/)
file(GLOB tiles CONFIGURE_DEPENDS ${root}/csrc/cuda/tile/*.cpp ${root}/csrc/cuda/choose_walk.cpp)

add_executable(planner_fuzzer planner_fuzzer.cpp ${core} ${tiles})
target_include_directories(planner_fuzzer PRIVATE ${root})
target_compile_options(planner_fuzzer PRIVATE -std=c++20 -O1 -g1 -Wall -Wextra
                       -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_link_options(planner_fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
