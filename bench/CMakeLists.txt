tilefold_require(fmt)

add_executable(tilefold_plans plans.cpp)
target_include_directories(tilefold_plans PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilefold_plans PRIVATE tilefold_cli fmt::fmt-header-only)
target_compile_options(tilefold_plans PRIVATE -O0) # The time is spent in the library.
