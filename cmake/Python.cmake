# The extension module. In a wheel, the package's folder is the install prefix, and so holds the
# library, the command and the headers too.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB python_sources CONFIGURE_DEPENDS gradcheck/python/*.cpp)
nanobind_add_module(_core NB_STATIC NB_DOMAIN gradcheck NB_SUPPRESS_WARNINGS ${python_sources})
target_link_libraries(_core PRIVATE gradcheck_commands gradcheck fmt::fmt)
# A RUNPATH would hide the interpreter's own folders. Under conda, the system's older libstdc++ would
# then load first, and a later `import torch` would fail.
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)

if(SKBUILD)
  # A wheel holds no links, so the library has just the name that plug-ins ask for.
  set_property(TARGET gradcheck PROPERTY VERSION)
  set(gradcheck_library_options LIBRARY NAMELINK_SKIP)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _core DESTINATION .)
endif()
