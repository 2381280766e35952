add_library(swiglu_ops MODULE swiglu_plugin.cpp)
target_link_libraries(swiglu_ops PRIVATE gradcheck::gradcheck)

add_executable(example_tests add_rms_norm_test.cpp first_test.cpp fuzz_test.cpp golden_test.cpp
  manual_test.cpp own_property_test.cpp quantised_test.cpp rms_norm_test.cpp)
target_link_libraries(example_tests PRIVATE gradcheck::gradcheck gradcheck_catch2_main)
add_test(NAME examples COMMAND example_tests)

add_executable(example_device_test each_device_test.cpp)
target_link_libraries(example_device_test PRIVATE gradcheck::gradcheck gradcheck_catch2_main)
add_test(NAME example_device_test COMMAND example_device_test)
set_tests_properties(example_device_test PROPERTIES LABELS cuda)

if(GRADCHECK_HAS_CUDA)
  add_library(swiglu_cuda_ops MODULE cuda/swiglu_plugin.cu)
  target_link_libraries(swiglu_cuda_ops PRIVATE gradcheck::gradcheck)

  # Its wheel has no libcudnn.so.
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  if(CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY)
    add_library(cudnn_ops MODULE cuda/cudnn_plugin.cpp)
    target_include_directories(cudnn_ops SYSTEM PRIVATE
      ${CUDNN_INCLUDE_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    target_link_libraries(cudnn_ops PRIVATE gradcheck::gradcheck ${CUDNN_LIBRARY})
    cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
    set_target_properties(cudnn_ops PROPERTIES BUILD_RPATH ${cudnn_folder})
  endif()
endif()

# The tests build these against an installed copy. The targets are for the linters.
add_library(example_start MODULE EXCLUDE_FROM_ALL start/my_ops.cpp)
target_link_libraries(example_start PRIVATE gradcheck::gradcheck)
add_executable(example_validate EXCLUDE_FROM_ALL project/validate.cpp)
target_link_libraries(example_validate PRIVATE gradcheck::gradcheck)

# oneDNN's own CMake package asks for OpenCL's headers, which this does not need.
find_path(ONEDNN_INCLUDE_DIR dnnl.hpp)
find_library(ONEDNN_LIBRARY dnnl)
if(ONEDNN_INCLUDE_DIR AND ONEDNN_LIBRARY)
  add_library(onednn_ops MODULE onednn/plugin.cpp)
  target_include_directories(onednn_ops SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(onednn_ops PRIVATE gradcheck::gradcheck ${ONEDNN_LIBRARY})
endif()

find_package(GTest CONFIG QUIET)
find_package(Ceres 2.1 QUIET)
if(TARGET GTest::gmock_main AND Ceres_FOUND)
  add_executable(googletest_examples ceres_test.cpp gtest_test.cpp)
  target_link_libraries(googletest_examples PRIVATE gradcheck::gradcheck Ceres::ceres GTest::gmock_main)
  target_compile_options(googletest_examples PRIVATE -O0)
  add_test(NAME googletest_examples COMMAND googletest_examples)
else()
  message(STATUS "GoogleTest or Ceres was not found, so their examples are not tested")
endif()
