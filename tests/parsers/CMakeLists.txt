# It holds its own instrumented copy of the layers that read files. Only Clang can link it.
set(library ${PROJECT_SOURCE_DIR}/gradcheck)
file(GLOB reading_sources CONFIGURE_DEPENDS
  ${library}/core/*.cpp ${library}/device/*.cpp ${library}/io/*.cpp ${library}/compare/*.cpp)
list(FILTER reading_sources EXCLUDE REGEX "/(real[a-z_]*|diff_op).cpp$")
add_executable(parser_fuzzer EXCLUDE_FROM_ALL
  libfuzzer.cpp targets.cpp ../support/tensor_files.cpp ${reading_sources})
target_include_directories(parser_fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(parser_fuzzer PRIVATE
  Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set(flags -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Wno-pass-failed)
  target_compile_options(parser_fuzzer PRIVATE ${flags})
  target_link_options(parser_fuzzer PRIVATE ${flags})
endif()
