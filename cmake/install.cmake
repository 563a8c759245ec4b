# Install rules. The installed tree does not name its own path, so it can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS tilefold_shared tilefold_static EXPORT tilefold)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tilefold TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
if(TILEFOLD_BUILD_CLI)
  if(dnnl_DIR) # Installed, it must still find the oneDNN that it was linked with.
    cmake_path(SET dnnl_libdir NORMALIZE ${dnnl_DIR}/../..)
    set_property(TARGET tilefold_command APPEND PROPERTY INSTALL_RPATH ${dnnl_libdir})
  endif()
  install(TARGETS tilefold_command)
endif()

# find_package(tilefold)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tilefold)
install(EXPORT tilefold NAMESPACE tilefold:: FILE tilefold-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tilefold-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/tilefold-config.cmake
              ${PROJECT_BINARY_DIR}/tilefold-config-version.cmake DESTINATION ${package_dir})

# A C program that links the static library needs the C++ runtime too.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
foreach(library IN LISTS cxx_runtime)
  target_link_libraries(tilefold_static INTERFACE $<$<LINK_LANGUAGE:C>:${library}>)
endforeach()

# pkg-config
list(TRANSFORM cxx_runtime PREPEND -l)
list(JOIN cxx_runtime " " cxx_runtime)
file(RELATIVE_PATH pc_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/tilefold.pc.in tilefold.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilefold.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
