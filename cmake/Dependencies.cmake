# Each dependency comes from the bundle if one is given. Otherwise it is the system's if there is
# one, and else a pinned download used as headers only.
include(FetchContent)

# gradcheck_download(<target> <include folder> <URL of an archive> <its SHA-256> ...)
function(gradcheck_download target include_folder)
  add_library(${target} INTERFACE IMPORTED)
  while(ARGN)
    list(POP_FRONT ARGN url hash)
    string(REGEX MATCH "^https://[^/]+/[^/]+/([^/]+)/" _ ${url})
    string(TOLOWER gradcheck_${CMAKE_MATCH_1} name)
    # A SOURCE_SUBDIR that does not exist keeps the project's own CMake code from running.
    FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${hash} SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/${include_folder})
  endwhile()
endfunction()

find_package(OpenMP REQUIRED COMPONENTS CXX)

if(GRADCHECK_BUNDLE)
  gradcheck_use_bundle()
else()
  find_package(Eigen3 CONFIG QUIET)
  find_package(Boost 1.74 CONFIG QUIET)
  find_package(fmt 8 CONFIG QUIET)
  find_package(nlohmann_json 3.10 CONFIG QUIET)
  find_package(CLI11 2.1 CONFIG QUIET)
  find_package(pugixml 1.11 CONFIG QUIET)
endif()

if(NOT TARGET Eigen3::Eigen)
  gradcheck_download(Eigen3::Eigen .
    https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
    8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72)
endif()

if(NOT TARGET Boost::headers)
  gradcheck_download(Boost::headers include
    https://github.com/boostorg/config/archive/refs/tags/boost-1.87.0.tar.gz
    e3e2639f5d8a6f6bac80f9883596d75a60038d4f0c9fc8c9507dcddf4d7427e4
    https://github.com/boostorg/math/archive/refs/tags/boost-1.87.0.tar.gz
    33bc8bebff5e0f929397b84b52afbe9d0202d7b4ca68dc6516b08acba5edf023
    https://github.com/boostorg/multiprecision/archive/refs/tags/boost-1.87.0.tar.gz
    459f1d9c3f0fcaa288d3328ee55e0ada5235cd04104cf7ac7955b60e31cb0221)
  target_compile_definitions(Boost::headers INTERFACE BOOST_MP_STANDALONE BOOST_MATH_STANDALONE)
endif()

if(NOT TARGET fmt::fmt)
  gradcheck_download(fmt::fmt include
    https://github.com/fmtlib/fmt/archive/12.2.0.tar.gz
    8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  gradcheck_download(nlohmann_json::nlohmann_json single_include
    https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
    4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
endif()

if(NOT TARGET CLI11::CLI11)
  gradcheck_download(CLI11::CLI11 include
    https://github.com/CLIUtils/CLI11/archive/v2.6.2.tar.gz
    c6ea6b2e5608b3ea8617999bd5f47420c71b2ebdb8dc4767c1034d1da5785711)
endif()

if(NOT TARGET pugixml::pugixml)
  gradcheck_download(pugixml::pugixml src
    https://github.com/zeux/pugixml/archive/v1.15.tar.gz
    b39647064d9e28297a34278bfb897092bf33b7c487906ddfc094c9e8868bddcb)
  target_compile_definitions(pugixml::pugixml INTERFACE PUGIXML_HEADER_ONLY)
endif()

# Defines gradcheck_catch2_main, which is Catch2 v2 or v3 with a main().
function(gradcheck_find_catch2)
  if(NOT GRADCHECK_BUNDLE)
    find_package(Catch2 CONFIG QUIET)
  endif()
  if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
    set(GRADCHECK_CATCH2_IS_V3 ON PARENT_SCOPE)
    add_library(gradcheck_catch2_main INTERFACE)
    target_link_libraries(gradcheck_catch2_main INTERFACE Catch2::Catch2WithMain)
    return()
  endif()
  if(NOT TARGET Catch2::Catch2)
    gradcheck_download(Catch2::Catch2 single_include
      https://github.com/catchorg/Catch2/archive/refs/tags/v2.13.10.tar.gz
      d54a712b7b1d7708bc7a819a8e6e47b2fde9536f487b89ccbca295072a7d9943)
  endif()
  file(CONFIGURE OUTPUT catch2_main.cpp
    CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  add_library(gradcheck_catch2_main STATIC ${PROJECT_BINARY_DIR}/catch2_main.cpp)
  target_compile_options(gradcheck_catch2_main PRIVATE -O0)
  target_compile_definitions(gradcheck_catch2_main INTERFACE GRADCHECK_CATCH2_V2)
  target_link_libraries(gradcheck_catch2_main PUBLIC Catch2::Catch2)
endfunction()

# Defines gradcheck_thrust_omp, which is Thrust with OpenMP as its device system.
function(gradcheck_find_thrust)
  # That of the CUDA toolkit comes first, since the GPU's passes are built with it.
  list(TRANSFORM CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES APPEND /cccl OUTPUT_VARIABLE cccl_folders)
  find_path(GRADCHECK_THRUST_INCLUDE_DIR thrust/version.h
    HINTS ${cccl_folders} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  if(GRADCHECK_THRUST_INCLUDE_DIR)
    add_library(gradcheck_thrust_omp INTERFACE IMPORTED)
    target_include_directories(gradcheck_thrust_omp INTERFACE ${GRADCHECK_THRUST_INCLUDE_DIR})
  else()
    gradcheck_download(gradcheck_thrust_omp .
      https://github.com/thrust/thrust/archive/1.17.2.tar.gz
      d021e37f5aac30fd1b9737865399feb57db8e601ae2fc0af3cd41784435e9523)
  endif()
  target_compile_definitions(gradcheck_thrust_omp INTERFACE
    THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_OMP)
  target_link_libraries(gradcheck_thrust_omp INTERFACE OpenMP::OpenMP_CXX)
endfunction()
