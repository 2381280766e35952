add_executable(gpu_benchmark gpu.cpp)
target_link_libraries(gpu_benchmark PRIVATE gradcheck fmt::fmt)
