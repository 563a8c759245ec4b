tilefold_require(fmt)
tilefold_require(nlohmann_json)
tilefold_require(RapidJSON) # Only for decoding text files.
tilefold_require(re2)

# Everything but main and the peer is a library, so that tests can use it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB onednn_sources CONFIGURE_DEPENDS bench/onednn/*.cpp)
list(REMOVE_ITEM sources ${onednn_sources})
list(FILTER sources EXCLUDE REGEX "/(main|peer_absent)\\.cpp$")
add_library(tilefold_cli STATIC ${sources})
target_include_directories(tilefold_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilefold_cli
  PUBLIC tilefold_reference tilefold::static
  PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json RapidJSON re2::re2)
tilefold_optimise(tilefold_cli 2 Release)

# So that the rest is the same with oneDNN and without, and a compiler cache can reuse it.
set_source_files_properties(bench/peer_absent.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(CMAKE_SYSTEM_NAME STREQUAL Linux) # Timing a peer needs /proc.
  find_package(dnnl 3 CONFIG QUIET)
endif()
if(dnnl_FOUND)
  message(STATUS "tilefold bench can compare with oneDNN ${dnnl_VERSION}")
  add_library(tilefold_peer OBJECT ${onednn_sources})
  target_include_directories(tilefold_peer PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tilefold_peer PRIVATE tilefold_reference DNNL::dnnl ${CMAKE_DL_LIBS})
  target_link_libraries(tilefold_cli PRIVATE tilefold_peer)
  # oneDNN may need a newer C++ runtime than the compiler's. It is loaded from beside oneDNN.
  target_link_options(tilefold_cli INTERFACE LINKER:--allow-shlib-undefined)
else()
  target_sources(tilefold_cli PRIVATE bench/peer_absent.cpp)
endif()

add_executable(tilefold_command main.cpp)
target_link_libraries(tilefold_command PRIVATE tilefold_cli)
if(WIN32)
  set_source_files_properties(terminal.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # For windows.h.
  target_sources(tilefold_command PRIVATE windows/utf8.$<IF:$<BOOL:${MSVC}>,manifest,rc>)
endif()
set_target_properties(tilefold_command PROPERTIES
  OUTPUT_NAME tilefold
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
