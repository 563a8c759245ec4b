find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(tilefold_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
set_target_properties(tilefold_python PROPERTIES OUTPUT_NAME _native)
# Beyond the public API, the module uses only headers of src/base.
target_include_directories(tilefold_python PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilefold_python PRIVATE tilefold::static ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL Linux) # The process may also hold a libtilefold.so of another version.
  target_link_options(tilefold_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(SKBUILD)
  install(TARGETS tilefold_python DESTINATION tilefold)
  install(TARGETS tilefold_command DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
