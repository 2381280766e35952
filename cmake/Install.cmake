# The library, the command, and the package for find_package(gradcheck).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(gradcheck_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
if(NOT SKBUILD)
  # fmt and pugixml may be in a prefix that the loader does not search, such as conda's.
  set_target_properties(gradcheck gradcheck_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gradcheck)
install(TARGETS gradcheck gradcheck_cli EXPORT gradcheck ${gradcheck_library_options} FILE_SET HEADERS
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(GRADCHECK_HAS_CUDA)
  install(TARGETS ${cuda_modules} DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
# Every dependency is private, so the exported targets are the whole package.
install(EXPORT gradcheck NAMESPACE gradcheck:: FILE gradcheck-targets.cmake
  DESTINATION ${package_folder})
file(CONFIGURE OUTPUT gradcheck-config.cmake @ONLY
  CONTENT [[
include("${CMAKE_CURRENT_LIST_DIR}/gradcheck-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/AddTests.cmake")
]])
write_basic_package_version_file(gradcheck-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/AddTests.cmake ${PROJECT_BINARY_DIR}/gradcheck-config.cmake
  ${PROJECT_BINARY_DIR}/gradcheck-config-version.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME gradcheck-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
