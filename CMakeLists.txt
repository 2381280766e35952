cmake_minimum_required(VERSION 3.25)
project(gradcheck VERSION 0.2.0 LANGUAGES CXX
  DESCRIPTION "Tells whether a backward kernel is right")

option(GRADCHECK_BUILD_TESTS "Build the tests and examples" OFF)
option(GRADCHECK_BUILD_BENCHMARKS "Build the benchmarks with them" ON)
option(GRADCHECK_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
option(GRADCHECK_PYTHON "Build the Python package's extension module" OFF)
option(GRADCHECK_INSTALL "Add the rules that install gradcheck" ${PROJECT_IS_TOP_LEVEL})
option(GRADCHECK_UNITY "Compile the sources in groups, which is several times quicker" ON)
option(GRADCHECK_CUDA_CATALOGUE "With CUDA, build the catalogue's kernels, which need cuBLAS" ON)
set(GRADCHECK_CUDA AUTO CACHE STRING "Build the CUDA modules: ON, OFF, or AUTO if there is an nvcc")
set(GRADCHECK_BUNDLE "" CACHE FILEPATH "An archive from `./dev bundle`, to take dependencies from")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${GRADCHECK_WARNINGS_AS_ERRORS})
# A parent project's settings are for its own kernels.
set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_UNITY_BUILD OFF)
# Fast maths would lose NaNs, and fused multiply-adds would make drawn inputs differ by machine.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-fast-math;-ffp-contract=off>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:>>:-O2>"
  # Clang warns of each `omp simd` loop that it leaves scalar.
  "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-pass-failed>")

include(cmake/Bundle.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Unity.cmake)
include(cmake/Catalogue.cmake)

# A folder includes only those before it. The last three are not part of the library.
set(layers core device io op compare engine suite report runner cuda cli python)
gradcheck_catalogue_sources(catalogue_sources cuda_catalogue_sources)

# The linker keeps the first copy of a template, so the groups with hot loops come first.
set(engine gradcheck/engine)
gradcheck_group(sources measuring FILES ${engine}/*.cpp ${engine}/passes/*.cpp ${engine}/truth/*.cpp
  ${engine}/noise/*.cpp ${engine}/judge/*.cpp)
gradcheck_group(sources tensors EXCEPT "/(real[a-z_]*|cuda_platform).cpp$"
  FILES gradcheck/core/*.cpp gradcheck/device/*.cpp gradcheck/op/*.cpp gradcheck/compare/*.cpp)
gradcheck_group(sources kernels FILES ops/*/*.cpp)
gradcheck_group(sources real FILES gradcheck/core/real*.cpp)
gradcheck_group(sources planning LEVEL -O1 FILES ${engine}/plan/*.cpp ${engine}/diagnosis/*.cpp)
gradcheck_group(sources catalogue LEVEL -O1 FILES ${catalogue_sources})
gradcheck_group(sources cases LEVEL -O1 FILES gradcheck/suite/*.cpp properties/*.cpp properties/*/*.cpp)
gradcheck_group(sources runs LEVEL -O1 FILES gradcheck/io/*.cpp gradcheck/report/*.cpp
  gradcheck/runner/*.cpp gradcheck/runner/*/*.cpp)
# Only these differ in a build with CUDA, so ccache has the rest.
gradcheck_group(module_loaders loaders LEVEL -O0
  FILES gradcheck/device/cuda_platform.cpp ${PROJECT_BINARY_DIR}/generated/builtin_registry.cpp)

add_library(gradcheck SHARED ${sources} ${module_loaders})
add_library(gradcheck::gradcheck ALIAS gradcheck)
set_target_properties(gradcheck PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_compile_features(gradcheck PUBLIC cxx_std_20)
# CMake 3.25.1, which Debian 12 has, does not know cuda_std_20.
target_compile_options(gradcheck INTERFACE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-std=c++20>)
# The last two let the passes be vectorised, and change no value.
target_compile_options(gradcheck PRIVATE
  -fno-semantic-interposition -fno-math-errno -fno-trapping-math)
target_compile_definitions(gradcheck PRIVATE
  EIGEN_DONT_PARALLELIZE GRADCHECK_VERSION="${PROJECT_VERSION}")
# Otherwise a caller's unoptimised copy of a template would take the place of the library's.
target_link_options(gradcheck PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>)
target_link_libraries(gradcheck PRIVATE
  Boost::headers Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX
  pugixml::pugixml ${CMAKE_DL_LIBS})

set(page gradcheck/report/page.html)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} page_text)
file(CONFIGURE OUTPUT generated/page.inc CONTENT [[R"page(@page_text@)page"]] @ONLY)
target_include_directories(gradcheck PRIVATE ${PROJECT_BINARY_DIR}/generated)

set(public_headers
  gradcheck catch2 ceres eigen gtest
  core/attrs core/bytes core/dtype core/error core/float8 core/half core/host_device core/math core/random
  core/real core/shape core/std_math_misuse core/stored_dtype core/tensor core/verdict core/version
  device/device device/launch_error device/view
  io/npy io/safetensors
  op/call op/domain op/fuzz_shapes op/kernel_results op/op op/plugin op/promises op/reference
  op/registry
  compare/assertions compare/comparison compare/diff compare/error_map compare/fault compare/finding
  compare/manifest compare/spatial_check
  engine/config
  suite/check_context suite/harness suite/jacobian suite/property suite/result suite/test_case
  suite/validator
  report/json
  runner/expectations runner/fuzzer)
list(TRANSFORM public_headers REPLACE "(.+)" "gradcheck/\\1.hpp")
target_sources(gradcheck PUBLIC FILE_SET HEADERS FILES ${public_headers})

# The Python module holds the subcommands too, for plug-ins that are Python files.
gradcheck_group(cli_sources commands LEVEL -O0 FILES gradcheck/cli/*.cpp EXCEPT "/main.cpp$")
add_library(gradcheck_commands STATIC ${cli_sources})
set_target_properties(gradcheck_commands PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(gradcheck_commands PRIVATE gradcheck CLI11::CLI11 fmt::fmt OpenMP::OpenMP_CXX)

add_executable(gradcheck_cli gradcheck/cli/main.cpp)
add_executable(gradcheck::cli ALIAS gradcheck_cli)
set_target_properties(gradcheck_cli PROPERTIES OUTPUT_NAME gradcheck EXPORT_NAME cli)
target_link_libraries(gradcheck_cli PRIVATE gradcheck_commands gradcheck)
include(cmake/AddTests.cmake)

include(cmake/Cuda.cmake)
if(GRADCHECK_PYTHON)
  include(cmake/Python.cmake)
endif()
if(GRADCHECK_INSTALL)
  include(cmake/Install.cmake)
endif()

if(GRADCHECK_BUILD_TESTS)
  enable_testing()
  gradcheck_find_catch2()
  add_subdirectory(docs/examples)
  add_subdirectory(tests)
  if(GRADCHECK_BUILD_BENCHMARKS)
    add_subdirectory(benchmarks)
  endif()
  gradcheck_add_bundle_target()
endif()
