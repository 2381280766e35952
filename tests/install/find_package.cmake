# Installs the build, moves the prefix, then builds and runs a user's project against it.
set(work ${BUILD}/install-test)
set(CMAKE_EXECUTE_PROCESS_COMMAND_ECHO STDOUT)
file(REMOVE_RECURSE ${work})

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/first)
file(RENAME ${work}/first ${work}/moved)
run(${CMAKE_COMMAND} -S ${EXAMPLE} -B ${work}/build -G ${GENERATOR}
  -D CMAKE_PREFIX_PATH=${work}/moved -D CMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=${FLAGS}"
  ${CUDA})
run(${CMAKE_COMMAND} --build ${work}/build)
run(${CMAKE_CTEST_COMMAND} --test-dir ${work}/build --output-on-failure --no-tests=error)
run(${CMAKE_CTEST_COMMAND} --test-dir ${work}/build --no-tests=error -R "^my_ops.swiglu_right$")

run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/missing_device -B ${work}/missing -G ${GENERATOR}
  -D CMAKE_PREFIX_PATH=${work}/moved -D CMAKE_CXX_COMPILER=${COMPILER}
  -D PLUGIN=${work}/build/libmy_ops.so)
execute_process(COMMAND ${CMAKE_CTEST_COMMAND} --test-dir ${work}/missing OUTPUT_VARIABLE log)
if(NOT log MATCHES "4 tests failed out of 4")
  message(FATAL_ERROR "A test whose device is missing must fail:\n${log}")
endif()
