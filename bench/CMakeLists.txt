tilefold_require(fmt)

foreach(name blanks denormals plans)
  add_executable(tilefold_${name} ${name}.cpp)
  target_include_directories(tilefold_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tilefold_${name} PRIVATE tilefold_cli fmt::fmt-header-only)
  target_compile_options(tilefold_${name} PRIVATE -O0) # The time is spent in the library.
endforeach()
