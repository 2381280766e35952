# The two CUDA modules, which the library loads on demand: the back end, which needs only the
# driver, and the catalogue's kernels, which need cuBLAS too. Sets GRADCHECK_HAS_CUDA.
set(GRADCHECK_HAS_CUDA OFF)
if(GRADCHECK_CUDA STREQUAL "AUTO" AND NOT PROJECT_IS_TOP_LEVEL)
  # Enabling a language here would leave its settings in the parent's cache.
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    message(STATUS "gradcheck: the parent project has not enabled CUDA, so it is left out")
    return()
  endif()
elseif(GRADCHECK_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "gradcheck: no working nvcc was found, so CUDA is left out")
    return()
  endif()
elseif(NOT GRADCHECK_CUDA)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # The driver compiles the first for any GPU from Turing on.
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 90-real)
endif()
enable_language(CUDA)
find_library(GRADCHECK_CUBLAS NAMES cublas libcublas.so.13 libcublas.so.12
  HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
find_path(GRADCHECK_CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12 OR NOT GRADCHECK_CUBLAS OR NOT GRADCHECK_CUBLAS_INCLUDE_DIR)
  set(problem "CUDA needs nvcc 12 or later, and cuBLAS; found ${CMAKE_CUDA_COMPILER_VERSION}, and ${GRADCHECK_CUBLAS}")
  if(NOT GRADCHECK_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "gradcheck: ${problem}")
  endif()
  message(WARNING "gradcheck: ${problem}. It is left out")
  return()
endif()
set(GRADCHECK_HAS_CUDA ON)

# gradcheck_cuda_module(<target> <the library's source that loads it> <its macro> <source>...)
function(gradcheck_cuda_module target loader macro)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Static
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN)
  target_link_libraries(${target} PRIVATE gradcheck)
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  # For std::min and its like in device code.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  set_property(SOURCE ${loader} PROPERTY COMPILE_DEFINITIONS "${macro}=\"$<TARGET_FILE_NAME:${target}>\"")
  add_dependencies(gradcheck_cli ${target})
endfunction()

file(GLOB backend_sources CONFIGURE_DEPENDS gradcheck/cuda/*.cpp gradcheck/cuda/*.cu)
gradcheck_cuda_module(gradcheck_cuda gradcheck/device/cuda_platform.cpp GRADCHECK_CUDA_MODULE
  ${backend_sources})
target_include_directories(gradcheck_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(gradcheck_cuda PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
# The passes then round as they do on the host.
target_compile_options(gradcheck_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)

gradcheck_cuda_module(gradcheck_cuda_ops ${PROJECT_BINARY_DIR}/generated/builtin_registry.cpp
  GRADCHECK_CUDA_OPS_MODULE ${cuda_catalogue_sources})
target_include_directories(gradcheck_cuda_ops SYSTEM PRIVATE ${GRADCHECK_CUBLAS_INCLUDE_DIR})
target_link_libraries(gradcheck_cuda_ops PRIVATE ${GRADCHECK_CUBLAS})
# CMake leaves the toolkit's own folder out of a run path, though the loader may not know it.
cmake_path(GET GRADCHECK_CUBLAS PARENT_PATH cublas_folder)
set_target_properties(gradcheck_cuda_ops PROPERTIES
  BUILD_RPATH ${cublas_folder} INSTALL_RPATH "$ORIGIN;${cublas_folder}")
