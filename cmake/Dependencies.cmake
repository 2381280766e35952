# Each dependency is the system's if there is one, and else a pinned download used as headers only.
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

find_package(Eigen3 CONFIG QUIET)
if(NOT TARGET Eigen3::Eigen)
  gradcheck_download(Eigen3::Eigen . https://gitlab.com/libeigen/eigen@3.4.0)
endif()

find_package(Boost 1.74 CONFIG QUIET)
if(NOT TARGET Boost::headers)
  gradcheck_download(Boost::headers include
    https://github.com/boostorg/config@boost-1.86.0
    https://github.com/boostorg/math@boost-1.86.0
    https://github.com/boostorg/multiprecision@boost-1.86.0)
  target_compile_definitions(Boost::headers INTERFACE BOOST_MP_STANDALONE BOOST_MATH_STANDALONE)
endif()

find_package(fmt 8 CONFIG QUIET)
if(NOT TARGET fmt::fmt)
  gradcheck_download(fmt::fmt include https://github.com/fmtlib/fmt@10.2.1)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
endif()

find_package(nlohmann_json 3.10 CONFIG QUIET)
if(NOT TARGET nlohmann_json::nlohmann_json)
  gradcheck_download(nlohmann_json::nlohmann_json single_include
    https://github.com/nlohmann/json@v3.11.3)
endif()

find_package(CLI11 2.1 CONFIG QUIET)
if(NOT TARGET CLI11::CLI11)
  gradcheck_download(CLI11::CLI11 include https://github.com/CLIUtils/CLI11@v2.4.2)
endif()

# Defines gradcheck_catch2_main, which is Catch2 v2 or v3 with a main().
function(gradcheck_find_catch2)
  find_package(Catch2 CONFIG QUIET)
  if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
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
