tilefold_require(fmt)

add_library(tilefold_contenders STATIC contenders.cpp simulation.cpp)
target_include_directories(tilefold_contenders PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilefold_contenders PRIVATE tilefold_cli)
# The simulation's own work between two tasks counts as theirs.
tilefold_optimise(tilefold_contenders 1)

foreach(name blanks cores denormals plans)
  add_executable(tilefold_${name} ${name}.cpp)
  target_include_directories(tilefold_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tilefold_${name} PRIVATE tilefold_contenders tilefold_cli fmt::fmt-header-only)
  tilefold_optimise(tilefold_${name} 0) # The time is spent in the library.
endforeach()
