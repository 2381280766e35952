cmake_minimum_required(VERSION 3.25)
project(my_kernels LANGUAGES CXX)
find_package(gradcheck REQUIRED)

add_library(my_ops MODULE my_ops.cpp)
target_link_libraries(my_ops PRIVATE gradcheck::gradcheck)
