add_library(release_0_1_ops MODULE plugin.cpp)
target_link_libraries(release_0_1_ops PRIVATE gradcheck::gradcheck)

add_executable(release_0_1 api.cpp)
target_compile_options(release_0_1 PRIVATE -O0)
target_compile_definitions(release_0_1 PRIVATE
  RELEASE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}" RELEASE_PLUGIN="$<TARGET_FILE:release_0_1_ops>")
target_link_libraries(release_0_1 PRIVATE gradcheck::gradcheck gradcheck_catch2_main Eigen3::Eigen)

add_test(NAME release_0_1 COMMAND release_0_1)
add_test(NAME release_0_1_commands COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/commands.sh
  $<TARGET_FILE:gradcheck_cli> $<TARGET_FILE:release_0_1_ops>)
