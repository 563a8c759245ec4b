# The slow, plain formulas that the command and the tests check the library by. They share no code
# with src/, and take only the numbers of types and post-ops from tilefold.h.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tilefold_reference STATIC ${sources})
target_include_directories(tilefold_reference PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
if(WIN32)
  set_source_files_properties(pages.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # For windows.h.
endif()
