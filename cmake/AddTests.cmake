# gradcheck_add_tests(<plug-in target> [ARGS <flags of `gradcheck check`>...])
#
# Registers one CTest test, <target>.<op>, for each op of a plug-in. CTest asks the built plug-in
# for its ops, so a new op needs no change in CMake. A test is skipped if none of its cases can run,
# and fails if that is for want of a device that ARGS name.
function(gradcheck_add_tests plugin)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" ARGS)
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "gradcheck_add_tests: expected ARGS before ${given_UNPARSED_ARGUMENTS}")
  endif()
  add_dependencies(${plugin} gradcheck::cli)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${plugin}-gradcheck)
  string(CONFIGURE [[
set(command [=[$<TARGET_FILE:gradcheck::cli>]=])
set(plugin [=[$<TARGET_FILE:@plugin@>]=])
set(flags [=[@given_ARGS@]=])
execute_process(COMMAND "${command}" list --names --plugin "${plugin}"
  OUTPUT_VARIABLE names RESULT_VARIABLE status ERROR_QUIET)
if(NOT status EQUAL 0 OR names STREQUAL "")
  add_test(@plugin@ "${command}" check --plugin "${plugin}")  # It fails, and says why.
endif()
while(names MATCHES "^([^\n]+)\n(.*)$")
  set(name "${CMAKE_MATCH_1}")
  set(names "${CMAKE_MATCH_2}")
  add_test("@plugin@.${name}" "${command}" check --plugin "${plugin}" ${flags} "--only=${name}")
  set_tests_properties("@plugin@.${name}" PROPERTIES LABELS gradcheck
    SKIP_REGULAR_EXPRESSION "\nEvery case was skipped[.]\n")
endwhile()
]] content @ONLY)
  file(GENERATE OUTPUT ${script}-$<CONFIG>.cmake CONTENT "${content}")
  get_property(has_many_configs GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(has_many_configs)
    set(config "\${CTEST_CONFIGURATION_TYPE}")
  else()
    set(config "${CMAKE_BUILD_TYPE}")
  endif()
  file(WRITE ${script}.cmake "include(\"${script}-${config}.cmake\")\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script}.cmake)
endfunction()
