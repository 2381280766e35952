add_executable(gpu_benchmark gpu.cpp)
target_link_libraries(gpu_benchmark PRIVATE gradcheck fmt::fmt)

# Its time is spent in the library.
gradcheck_group(detection_sources detection LEVEL -Og FILES detection/*.cpp)
add_executable(detection_benchmark ${detection_sources})
target_link_libraries(detection_benchmark PRIVATE known_faults CLI11::CLI11)

set(triggered_kinds faulty right)
set(triggered_flags true false)
foreach(kind is_faulty IN ZIP_LISTS triggered_kinds triggered_flags)
  add_library(triggered_${kind}_ops MODULE triggered_plugin.cpp)
  target_compile_definitions(triggered_${kind}_ops PRIVATE ARE_FAULTY=${is_faulty})
  target_link_libraries(triggered_${kind}_ops PRIVATE known_faults)
endforeach()

add_library(shipping_ops MODULE shipping_plugin.cpp)
target_link_libraries(shipping_ops PRIVATE known_faults)

add_executable(step_plot step_plot.cpp)
target_link_libraries(step_plot PRIVATE gradcheck fmt::fmt)

add_executable(timed_case speed/timed_case.cpp)
target_link_libraries(timed_case PRIVATE known_faults CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_options(timed_case PRIVATE -O0)

add_library(throwing_ops MODULE speed/throwing_plugin.cpp)
target_link_libraries(throwing_ops PRIVATE gradcheck)

find_package(Ceres 2.1 QUIET)
if(Ceres_FOUND)
  add_executable(ceres_probe EXCLUDE_FROM_ALL speed/ceres_probe.cpp)
  target_link_libraries(ceres_probe PRIVATE gradcheck Ceres::ceres fmt::fmt)
endif()
