# Tests of a built plug-in that name a device which no machine has.
cmake_minimum_required(VERSION 3.25)
project(missing_device LANGUAGES CXX)
find_package(gradcheck REQUIRED)
enable_testing()

foreach(target IN ITEMS beside_the_cpu alone)
  add_library(${target} MODULE IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${PLUGIN})
endforeach()
gradcheck_add_tests(beside_the_cpu ARGS --shapes 8x64,8x64 --device cpu,cuda:999)
gradcheck_add_tests(alone ARGS --shapes 8x64,8x64 --device cuda:999)
