# The plugin for ONNX Runtime. It holds its own copy of the library, so it is one file to ship.
include(${PROJECT_SOURCE_DIR}/cmake/onnxruntime.cmake)
tilefold_find_onnxruntime_headers()
if(NOT TARGET onnxruntime_headers)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tilefold_onnx MODULE ${sources})
target_include_directories(tilefold_onnx PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilefold_onnx PRIVATE tilefold::static onnxruntime_headers)
# All but one file run only when a session is made, so a quick build counts for more than speed.
tilefold_optimise(tilefold_onnx g Release)
if(NOT MSVC)
  set_source_files_properties(plugin/kernel.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
endif()
set_target_properties(tilefold_onnx PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
tilefold_export_only(tilefold_onnx CreateEpFactories ReleaseEpFactory)
# The library has handlers for forks and for the ends of threads, so it must never be unloaded. macOS
# unloads nothing that has thread-local variables.
if(WIN32)
  set_target_properties(tilefold_onnx PROPERTIES PREFIX "")
  set_source_files_properties(plugin/factory.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
elseif(NOT APPLE)
  target_link_options(tilefold_onnx PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
endif()

if(SKBUILD)
  install(TARGETS tilefold_onnx DESTINATION tilefold/onnx)
  add_dependencies(tilefold_python tilefold_onnx)
elseif(TILEFOLD_INSTALL)
  install(TARGETS tilefold_onnx DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
