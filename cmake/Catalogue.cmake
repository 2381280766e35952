# Generates Registry::builtin() from the files in ops/ and properties/. ops/<family>/foo.cpp
# defines `Op foo_op()`, and properties/foo_bar.cpp defines GradientProperty::FooBar.
function(gradcheck_catalogue_sources result)
  file(GLOB op_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/*/*.cpp)
  file(GLOB property_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/properties/*.cpp)
  file(GLOB property_support CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/properties/support/*.cpp)
  set(declarations "")
  set(registrations "")

  foreach(source IN LISTS op_sources)
    if(NOT source MATCHES "/support/[^/]+$")
      cmake_path(GET source STEM name)
      string(APPEND declarations "Op ${name}_op();\n")
      string(APPEND registrations "    registry.add(ops::${name}_op());\n")
    endif()
  endforeach()

  foreach(source IN LISTS property_sources)
    cmake_path(GET source STEM stem)
    string(REPLACE "_" ";" words ${stem})
    set(name "")
    foreach(word IN LISTS words)
      string(REGEX MATCH "^(.)(.*)$" _ ${word})
      string(TOUPPER ${CMAKE_MATCH_1} initial)
      string(APPEND name ${initial}${CMAKE_MATCH_2})
    endforeach()
    string(APPEND registrations "    registry.add(GradientProperty::${name});\n")
  endforeach()

  configure_file(${PROJECT_SOURCE_DIR}/cmake/builtin_registry.cpp.in builtin_registry.cpp @ONLY)
  set(${result} ${op_sources} ${property_sources} ${property_support} ${PROJECT_BINARY_DIR}/builtin_registry.cpp
    PARENT_SCOPE)
endfunction()
