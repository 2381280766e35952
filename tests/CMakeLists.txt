file(GLOB test_sources CONFIGURE_DEPENDS */*_test.cpp)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
if(NOT TARGET onednn_ops)
  message(WARNING "oneDNN was not found, so its example is not tested")
  list(FILTER test_sources EXCLUDE REGEX "/onednn_test.cpp$")
endif()

add_executable(gradcheck_tests ${test_sources} ${support_sources})
# The tests' own code is mostly set-up, and compiles twice as fast this way.
target_compile_options(gradcheck_tests PRIVATE -O0)
target_link_libraries(gradcheck_tests PRIVATE
  gradcheck gradcheck_catch2_main Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(gradcheck_tests PRIVATE
  GRADCHECK_COMMAND="$<TARGET_FILE:gradcheck_cli>"
  GRADCHECK_PLUGIN_FOLDER="$<TARGET_FILE_DIR:swiglu_ops>")
add_dependencies(gradcheck_tests gradcheck_cli swiglu_ops)
if(TARGET onednn_ops)
  add_dependencies(gradcheck_tests onednn_ops)
endif()

file(GLOB plugin_sources CONFIGURE_DEPENDS plugins/*.cpp)
foreach(source IN LISTS plugin_sources)
  cmake_path(GET source STEM name)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE gradcheck)
  add_dependencies(gradcheck_tests ${name})
endforeach()

foreach(source IN LISTS test_sources)
  cmake_path(GET source STEM name)
  add_test(NAME ${name} COMMAND gradcheck_tests --filenames-as-tags --warn NoAssertions "[#${name}]")
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "No tests ran")
endforeach()

add_test(NAME install COMMAND ${CMAKE_COMMAND}
  -D BUILD=${PROJECT_BINARY_DIR} -D EXAMPLE=${PROJECT_SOURCE_DIR}/docs/examples/project
  -D COMPILER=${CMAKE_CXX_COMPILER} -D "FLAGS=${CMAKE_CXX_FLAGS}" -D GENERATOR=${CMAKE_GENERATOR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/install.cmake)
