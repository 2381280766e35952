# Each dependency comes from the bundle if one is given. Otherwise it is the system's if there is
# one, and else a pinned download used as headers only.
include(FetchContent)

# gradcheck_download(<target> <include folder> <git URL>@<tag>...)
function(gradcheck_download target include_folder)
  add_library(${target} INTERFACE IMPORTED)
  foreach(pin IN LISTS ARGN)
    string(REGEX MATCH "^(.*/([^/]+))@(.+)$" _ ${pin})
    string(TOLOWER gradcheck_${CMAKE_MATCH_2} name)
    # A SOURCE_SUBDIR that does not exist keeps the project's own CMake code from running.
    FetchContent_Declare(${name} GIT_REPOSITORY ${CMAKE_MATCH_1}.git GIT_TAG ${CMAKE_MATCH_3}
      GIT_SHALLOW ON SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/${include_folder})
  endforeach()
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
  gradcheck_download(Eigen3::Eigen . https://gitlab.com/libeigen/eigen@3.4.0)
endif()

if(NOT TARGET Boost::headers)
  gradcheck_download(Boost::headers include
    https://github.com/boostorg/config@boost-1.86.0
    https://github.com/boostorg/math@boost-1.86.0
    https://github.com/boostorg/multiprecision@boost-1.86.0)
  target_compile_definitions(Boost::headers INTERFACE BOOST_MP_STANDALONE BOOST_MATH_STANDALONE)
endif()

if(NOT TARGET fmt::fmt)
  gradcheck_download(fmt::fmt include https://github.com/fmtlib/fmt@10.2.1)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  gradcheck_download(nlohmann_json::nlohmann_json single_include
    https://github.com/nlohmann/json@v3.11.3)
endif()

if(NOT TARGET CLI11::CLI11)
  gradcheck_download(CLI11::CLI11 include https://github.com/CLIUtils/CLI11@v2.4.2)
endif()

if(NOT TARGET pugixml::pugixml)
  gradcheck_download(pugixml::pugixml src https://github.com/zeux/pugixml@v1.14)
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
    gradcheck_download(Catch2::Catch2 single_include https://github.com/catchorg/Catch2@v2.13.10)
  endif()
  file(CONFIGURE OUTPUT catch2_main.cpp
    CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  add_library(gradcheck_catch2_main STATIC ${PROJECT_BINARY_DIR}/catch2_main.cpp)
  target_compile_options(gradcheck_catch2_main PRIVATE -O0)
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
    gradcheck_download(gradcheck_thrust_omp . https://github.com/NVIDIA/thrust@1.17.2)
  endif()
  target_compile_definitions(gradcheck_thrust_omp INTERFACE
    THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_OMP)
  target_link_libraries(gradcheck_thrust_omp INTERFACE OpenMP::OpenMP_CXX)
endfunction()
