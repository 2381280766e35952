# A project that uses an installed gradcheck.
cmake_minimum_required(VERSION 3.25)
project(my_kernels LANGUAGES CXX)

find_package(gradcheck REQUIRED)

add_executable(validate validate.cpp)
target_link_libraries(validate PRIVATE gradcheck::gradcheck)

add_library(my_ops MODULE ../swiglu_plugin.cpp)
target_link_libraries(my_ops PRIVATE gradcheck::gradcheck)

enable_testing()
add_test(NAME validate COMMAND validate)
# One test for each op. The wrong SwiGLU kernel is right at these shapes.
gradcheck_add_tests(my_ops ARGS --shapes 8x64,8x64)

if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_library(my_cuda_ops MODULE ../cuda/swiglu_plugin.cu)
  target_link_libraries(my_cuda_ops PRIVATE gradcheck::gradcheck)
  add_test(NAME swiglu_cuda COMMAND gradcheck::cli check swiglu_cuda --plugin $<TARGET_FILE:my_cuda_ops>)
  # Skipped for want of a GPU, and for no other reason.
  set_tests_properties(swiglu_cuda PROPERTIES SKIP_REGULAR_EXPRESSION "no CUDA driver|no usable GPU")
endif()
