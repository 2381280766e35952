# The extension module. In a wheel, the package's folder is the install prefix, and so holds the
# library, the command and the headers too.
option(GRADCHECK_PORTABLE_WHEEL "Put the OpenMP runtime in the wheel, as manylinux asks" OFF)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

gradcheck_group(python_sources python LEVEL -Og FILES gradcheck/python/*.cpp)
# nanobind's own code comes from the package nanobind-backend, so one module serves every Python.
# Its name goes into a macro, where clang-tidy takes a hyphen for a subtraction.
nanobind_add_module(_core BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend
  NB_DOMAIN gradcheck NB_SUPPRESS_WARNINGS ${python_sources})
target_link_libraries(_core PRIVATE gradcheck_commands gradcheck fmt::fmt)
# A RUNPATH would hide the interpreter's own folders. Under conda, the system's older libstdc++ would
# then load first, and a later `import torch` would fail.
set(keep_callers_paths $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
target_link_options(_core PRIVATE ${keep_callers_paths})
if(NOT SKBUILD)
  return()
endif()

# A wheel holds no links, so each library has just the name that the loader asks for.
set_property(TARGET gradcheck PROPERTY VERSION)
set(gradcheck_library_options LIBRARY NAMELINK_SKIP)
target_link_options(gradcheck PRIVATE ${keep_callers_paths})
set_target_properties(gradcheck PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(TARGETS _core DESTINATION .)

# Copies keep their names, so that a plug-in and PyTorch share one OpenMP runtime with the engine.
set(copied fmt|pugixml)
if(GRADCHECK_PORTABLE_WHEEL)
  string(APPEND copied |g?omp)
endif()
install(CODE "set(copied \"^lib(${copied})[.]\")")
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES "$<TARGET_FILE:gradcheck>" RESOLVED_DEPENDENCIES_VAR libraries
    PRE_INCLUDE_REGEXES "${copied}" PRE_EXCLUDE_REGEXES .)
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH "${library}" library)
    file(INSTALL "${library}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib" TYPE FILE RENAME "${name}")
  endforeach()
]])
