add_library(release_0_2_ops MODULE plugin.cpp)
target_link_libraries(release_0_2_ops PRIVATE gradcheck::gradcheck)

add_executable(release_0_2 api.cpp)
target_compile_options(release_0_2 PRIVATE -O0)
target_compile_definitions(release_0_2 PRIVATE
  RELEASE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}" RELEASE_PLUGIN="$<TARGET_FILE:release_0_2_ops>")
target_link_libraries(release_0_2 PRIVATE gradcheck::gradcheck gradcheck_catch2_main Eigen3::Eigen)

add_test(NAME release_0_2 COMMAND release_0_2)
add_test(NAME release_0_2_commands COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/commands.sh
  $<TARGET_FILE:gradcheck_cli> $<TARGET_FILE:release_0_2_ops>)

find_package(GTest CONFIG QUIET)
find_package(Ceres 2.1 QUIET)
if(TARGET GTest::gmock_main AND Ceres_FOUND)
  add_executable(release_0_2_gtest gtest_api.cpp)
  target_compile_options(release_0_2_gtest PRIVATE -O0)
  target_link_libraries(release_0_2_gtest PRIVATE gradcheck::gradcheck Ceres::ceres GTest::gmock_main)
  add_test(NAME release_0_2_gtest COMMAND release_0_2_gtest)
endif()
