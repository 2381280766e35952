# The two CUDA modules, which the library loads on demand: the back end, which needs only the
# driver, and the catalogue's kernels, which need cuBLAS too.
# Sets GRADCHECK_HAS_CUDA.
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
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(has_default_architectures ON)
endif()
enable_language(CUDA)
if(has_default_architectures)
  # The code uses nothing newer than Turing, so nvcc's slow front end runs once. The driver compiles
  # that PTX for any other GPU.
  set(architectures compute_75,sm_80,sm_90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    string(APPEND architectures ,sm_100)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--gpu-architecture=compute_75;--gpu-code=${architectures}>")
endif()

if(GRADCHECK_CUDA_CATALOGUE)
  find_library(GRADCHECK_CUBLAS NAMES cublas libcublas.so.13 libcublas.so.12
    HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  find_path(GRADCHECK_CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
endif()
set(problem "")
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  set(problem "CUDA needs nvcc 12 or later; found ${CMAKE_CUDA_COMPILER_VERSION}")
elseif(GRADCHECK_CUDA_CATALOGUE AND NOT (GRADCHECK_CUBLAS AND GRADCHECK_CUBLAS_INCLUDE_DIR))
  set(problem "CUDA needs cuBLAS, or GRADCHECK_CUDA_CATALOGUE=OFF")
endif()
if(problem)
  if(NOT GRADCHECK_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "gradcheck: ${problem}")
  endif()
  message(WARNING "gradcheck: ${problem}. It is left out")
  return()
endif()
set(GRADCHECK_HAS_CUDA ON)

# gradcheck_cuda_module(<target> <the macro that gives the library its name> <source>...)
function(gradcheck_cuda_module target macro)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Static
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN)
  target_link_libraries(${target} PRIVATE gradcheck)
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  # For std::min and its like in device code.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  set_property(SOURCE ${module_loaders} APPEND PROPERTY COMPILE_DEFINITIONS
    "${macro}=\"$<TARGET_FILE_NAME:${target}>\"")
  set(cuda_modules ${cuda_modules} ${target} PARENT_SCOPE)
  add_dependencies(gradcheck_cli ${target})
endfunction()

file(GLOB backend_sources CONFIGURE_DEPENDS gradcheck/cuda/*.cpp gradcheck/cuda/*.cu)
gradcheck_cuda_module(gradcheck_cuda GRADCHECK_CUDA_MODULE ${backend_sources})
target_include_directories(gradcheck_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(gradcheck_cuda PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
# The passes then round as they do on the host.
target_compile_options(gradcheck_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)

if(NOT GRADCHECK_CUDA_CATALOGUE)
  return()
endif()
gradcheck_cuda_module(gradcheck_cuda_ops GRADCHECK_CUDA_OPS_MODULE ${cuda_catalogue_sources})
target_include_directories(gradcheck_cuda_ops SYSTEM PRIVATE ${GRADCHECK_CUBLAS_INCLUDE_DIR})
target_link_libraries(gradcheck_cuda_ops PRIVATE ${GRADCHECK_CUBLAS})
# CMake leaves the toolkit's own folder out of a run path, though the loader may not know it.
cmake_path(GET GRADCHECK_CUBLAS PARENT_PATH cublas_folder)
set_target_properties(gradcheck_cuda_ops PROPERTIES
  BUILD_RPATH ${cublas_folder} INSTALL_RPATH "$ORIGIN;${cublas_folder}")
