# The test device. README.md says what it is.

# Gives the sources, with each .cu file replaced by a C++ copy whose launches are function calls.
function(emulated_sources result)
  set(sources "")
  foreach(source IN LISTS ARGN)
    if(source MATCHES "\\.cu$")
      cmake_path(GET source STEM name)
      set(copy ${PROJECT_BINARY_DIR}/generated/emulated/${name}.cpp)
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
      file(READ ${source} text)
      string(REGEX REPLACE "<<<([^;]*)>>>" " * gradcheck::emulation::Chevrons(\\1)" text "${text}")
      file(WRITE ${copy}.new "#line 1 \"${source}\"\n${text}")
      file(COPY_FILE ${copy}.new ${copy} ONLY_IF_DIFFERENT)
      set(source ${copy})
    endif()
    list(APPEND sources ${source})
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

add_library(emulated_runtime SHARED cublas.cpp runtime.cpp threads.cpp)
target_include_directories(emulated_runtime PUBLIC include)
target_link_libraries(emulated_runtime PUBLIC gradcheck)

function(add_emulated_module name)
  emulated_sources(sources ${ARGN})
  gradcheck_group(group emulated_${name} LEVEL -O1 FILES ${sources})
  add_library(emulated_${name} MODULE ${group})
  target_link_libraries(emulated_${name} PRIVATE emulated_runtime)
endfunction()
add_emulated_module(ops ${cuda_catalogue_sources})
add_emulated_module(swiglu_cuda_ops ${PROJECT_SOURCE_DIR}/docs/examples/cuda/swiglu_plugin.cu)

gradcheck_find_thrust()
emulated_sources(runner ${PROJECT_SOURCE_DIR}/gradcheck/cuda/thrust_runner.cu)
add_library(thrust_omp_runner STATIC ${runner})
target_link_libraries(thrust_omp_runner PRIVATE gradcheck gradcheck_thrust_omp)
# Thrust's sort binds a reference to a null policy, which it never reads.
target_compile_options(thrust_omp_runner PRIVATE -fno-sanitize=null)

add_library(test_device STATIC test_device.cpp ${PROJECT_SOURCE_DIR}/gradcheck/cuda/backend.cpp)
target_link_libraries(test_device PUBLIC emulated_runtime PRIVATE thrust_omp_runner fmt::fmt)
add_dependencies(test_device emulated_ops emulated_swiglu_cuda_ops)

# For the linters, which cannot read CUDA: what only a real GPU runs.
file(GLOB real_sources CONFIGURE_DEPENDS ../cuda/*.cpp ../cuda/*.cu)
emulated_sources(real_sources ${real_sources} ${PROJECT_SOURCE_DIR}/gradcheck/cuda/module.cpp)
add_library(linted_only OBJECT EXCLUDE_FROM_ALL ${real_sources})
target_link_libraries(linted_only PRIVATE emulated_runtime test_support)
