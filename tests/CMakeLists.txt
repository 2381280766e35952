# One CTest test for each source file.
function(add_tests_of program prefix)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM name)
    add_test(NAME ${prefix}${name} COMMAND ${program} --filenames-as-tags "[#${name}]~[.]")
    set_tests_properties(${prefix}${name} PROPERTIES FAIL_REGULAR_EXPRESSION "No tests ran")
  endforeach()
endfunction()

# The kernels that the benchmarks share, which are optimised and need no Catch2.
set(kernel_sources support/faults.cpp support/kernels.cpp)
add_library(test_kernels STATIC ${kernel_sources})
target_link_libraries(test_kernels PUBLIC gradcheck fmt::fmt)

# They are mostly set-up, and are compiled sooner this way.
gradcheck_group(fault_sources fault_rows LEVEL -O1 FILES faults/*_rows.cpp)
gradcheck_group(fault_sources fault_kernels FILES faults/*.cpp EXCEPT "_(rows|test).cpp$")
add_library(known_faults STATIC ${fault_sources})
target_link_libraries(known_faults PUBLIC test_kernels)
# A plug-in of the benchmarks holds them.
set_target_properties(test_kernels known_faults PROPERTIES POSITION_INDEPENDENT_CODE ON)

file(GLOB support_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS support/*.cpp)
list(REMOVE_ITEM support_sources ${kernel_sources})
add_library(test_support STATIC ${support_sources})
# The tests' own code is mostly set-up, and compiles twice as fast this way.
target_compile_options(test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_link_libraries(test_support PUBLIC
  test_kernels gradcheck_catch2_main Eigen3::Eigen nlohmann_json::nlohmann_json)
set_property(SOURCE support/scratch.cpp PROPERTY COMPILE_DEFINITIONS
  GRADCHECK_COMMAND="$<TARGET_FILE:gradcheck_cli>"
  GRADCHECK_PLUGIN_FOLDER="$<TARGET_FILE_DIR:gradcheck>")

file(GLOB device_tests CONFIGURE_DEPENDS device/*_test.cpp device/*_test.cu)
add_subdirectory(emulation)
add_subdirectory(parsers)
add_subdirectory(release-0.1)
add_subdirectory(release-0.2)
if(GRADCHECK_HAS_CUDA)
  add_subdirectory(cuda)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS */*_test.cpp device/*_test.cu)
list(FILTER test_sources EXCLUDE REGEX "/cuda/[^/]+$")
if(NOT TARGET onednn_ops)
  message(STATUS "oneDNN was not found, so its example is not tested")
  list(FILTER test_sources EXCLUDE REGEX "/onednn_test.cpp$")
endif()

emulated_sources(device_sources ${device_tests})
gradcheck_group(compiled_sources device_tests FILES ${device_sources})
foreach(folders IN ITEMS engine "suite|faults" "cli|report|runner|ops" "compare|core|io|op|parsers|emulation")
  set(files ${test_sources})
  list(FILTER files INCLUDE REGEX "/(${folders})/[^/]+$")
  string(REGEX MATCH "^[a-z]+" name ${folders})
  gradcheck_group(compiled_sources ${name}_tests FILES ${files})
endforeach()
add_executable(gradcheck_tests ${compiled_sources} parsers/targets.cpp)
target_link_libraries(gradcheck_tests PRIVATE known_faults test_support test_device pugixml::pugixml)
add_dependencies(gradcheck_tests gradcheck_cli swiglu_ops)
if(TARGET onednn_ops)
  add_dependencies(gradcheck_tests onednn_ops)
endif()
add_tests_of("gradcheck_tests;--warn;NoAssertions" "" ${test_sources})
# The longest starts first, so that no core idles at the end.
set_tests_properties(known_faults_test PROPERTIES COST 1000)

file(GLOB plugin_sources CONFIGURE_DEPENDS plugins/*.cpp)
foreach(source IN LISTS plugin_sources)
  cmake_path(GET source STEM name)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE gradcheck)
  add_dependencies(gradcheck_tests ${name})
endforeach()

# pytest builds it against the wheel. This target is for the linters.
add_executable(copy_tensors EXCLUDE_FROM_ALL python/copy_tensors.cpp)
target_link_libraries(copy_tensors PRIVATE gradcheck)
add_executable(round_to_float8 EXCLUDE_FROM_ALL python/round_to_float8.cpp)
target_link_libraries(round_to_float8 PRIVATE gradcheck)

if(GRADCHECK_HAS_CUDA)
  set(cuda_option -D CUDA=-DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER})
endif()
add_test(NAME install COMMAND ${CMAKE_COMMAND} ${cuda_option}
  -D BUILD=${PROJECT_BINARY_DIR} -D EXAMPLE=${PROJECT_SOURCE_DIR}/docs/examples/project
  -D COMPILER=${CMAKE_CXX_COMPILER} -D "FLAGS=${CMAKE_CXX_FLAGS}" -D GENERATOR=${CMAKE_GENERATOR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/install/find_package.cmake)

add_test(NAME std_math_misuse COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only
  "-I$<JOIN:$<TARGET_PROPERTY:gradcheck,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
  ${CMAKE_CURRENT_SOURCE_DIR}/op/std_math_misuse.cpp COMMAND_EXPAND_LISTS)
set_tests_properties(std_math_misuse PROPERTIES
  PASS_REGULAR_EXPRESSION "call gradcheck::math::exp" FAIL_REGULAR_EXPRESSION "error: .*error: ")

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -D ROOT=${PROJECT_SOURCE_DIR} "-DLAYERS=${layers}"
  "-DPUBLIC=${public_headers}" -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)
