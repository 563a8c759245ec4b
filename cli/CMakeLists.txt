tilefold_require(fmt)
tilefold_require(nlohmann_json)

# What the library's own tests use too.
add_library(tilefold_reference STATIC
  conv_sums.cpp expected.cpp guarded_buffer.cpp lrn_reference.cpp number_type.cpp reference.cpp)
target_include_directories(tilefold_reference PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tilefold_reference PUBLIC tilefold::static)

# Everything else but main, so that tests can use it.
add_library(tilefold_cli STATIC
  activations.cpp arguments.cpp array.cpp attributes.cpp batch_file.cpp bench.cpp bench_report.cpp
  check.cpp command.cpp compare.cpp console.cpp conv_layer.cpp crash_note.cpp cropped_input.cpp
  data.cpp descriptor.cpp explain.cpp help.cpp int8_data.cpp layer.cpp layout.cpp log_file.cpp
  logged_call.cpp logged_problems.cpp lrn_layer.cpp pattern.cpp pool_layer.cpp pool_reference.cpp
  problem.cpp reorder_layer.cpp sample.cpp settings.cpp text.cpp text_file.cpp timing.cpp truth.cpp)
target_include_directories(tilefold_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilefold_cli
  PUBLIC tilefold_reference
  PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json)
target_compile_options(tilefold_cli PRIVATE $<$<CONFIG:Release>:-O2>) # More only compiles slower.

# So that the rest is the same with oneDNN and without, and a compiler cache can reuse it.
set_source_files_properties(peer_absent.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
find_package(dnnl 3 CONFIG QUIET)
if(dnnl_FOUND)
  message(STATUS "tilefold bench can compare with oneDNN ${dnnl_VERSION}")
  add_library(tilefold_peer OBJECT onednn_problem.cpp peer_onednn.cpp)
  target_include_directories(tilefold_peer PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tilefold_peer PRIVATE tilefold_reference DNNL::dnnl ${CMAKE_DL_LIBS})
  target_link_libraries(tilefold_cli PRIVATE tilefold_peer)
  # oneDNN may need a newer C++ runtime than the compiler's. It is loaded from beside oneDNN.
  target_link_options(tilefold_cli INTERFACE LINKER:--allow-shlib-undefined)
else()
  target_sources(tilefold_cli PRIVATE peer_absent.cpp)
endif()

add_executable(tilefold_command main.cpp)
target_link_libraries(tilefold_command PRIVATE tilefold_cli)
set_target_properties(tilefold_command PROPERTIES
  OUTPUT_NAME tilefold
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
