find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB x86_sources CONFIGURE_DEPENDS jit/x86/*.cpp)
list(REMOVE_ITEM sources ${x86_sources})
add_library(tilefold_objects OBJECT ${sources})
target_include_directories(tilefold_objects PRIVATE . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(tilefold_objects PRIVATE TILEFOLD_VERSION="${PROJECT_VERSION}")
# The interpreter must round each operation as the native back ends do.
target_compile_options(tilefold_objects PRIVATE -ffp-contract=off)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  tilefold_require(xbyak)
  target_sources(tilefold_objects PRIVATE ${x86_sources})
  target_link_libraries(tilefold_objects PRIVATE xbyak::xbyak)
  # Renamed, so that the static library can be linked beside another version of Xbyak.
  target_compile_definitions(tilefold_objects PRIVATE Xbyak=tilefold_xbyak)
endif()

add_library(tilefold_shared SHARED $<TARGET_OBJECTS:tilefold_objects>)
add_library(tilefold_static STATIC $<TARGET_OBJECTS:tilefold_objects>)
add_library(tilefold::tilefold ALIAS tilefold_shared)
add_library(tilefold::static ALIAS tilefold_static)
foreach(library tilefold_shared tilefold_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tilefold)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_compile_features(${library} INTERFACE cxx_std_20)
  target_link_libraries(${library} PRIVATE Threads::Threads)
endforeach()
set_target_properties(tilefold_static PROPERTIES EXPORT_NAME static)
set_target_properties(tilefold_shared PROPERTIES
  EXPORT_NAME tilefold VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(tilefold_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
