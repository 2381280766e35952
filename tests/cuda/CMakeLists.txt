# The tests on a real GPU: those of tests/device/, and what the test device cannot stand in for.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp *_test.cu)
if(NOT TARGET cudnn_ops)
  message(WARNING "cuDNN was not found, so its example is not tested")
  list(FILTER sources EXCLUDE REGEX "/cudnn_test.cpp$")
endif()

add_library(illegal_access_ops MODULE illegal_access_ops.cu)
target_link_libraries(illegal_access_ops PRIVATE gradcheck)

add_executable(gradcheck_cuda_tests first_gpu.cpp ${sources} ${device_tests})
target_link_libraries(gradcheck_cuda_tests PRIVATE test_support)
add_dependencies(gradcheck_cuda_tests gradcheck_cli illegal_access_ops swiglu_cuda_ops)
if(TARGET cudnn_ops)
  add_dependencies(gradcheck_cuda_tests cudnn_ops)
endif()

add_tests_of(gradcheck_cuda_tests cuda_ ${sources} ${device_tests})
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES LABELS cuda SKIP_REGULAR_EXPRESSION "skipped on cuda")

add_custom_target(gpu_checks)
add_dependencies(gpu_checks gradcheck_cuda_tests example_device_test gpu_benchmark)
