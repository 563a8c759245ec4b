file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tilefold_cli_tests ${sources})
target_compile_definitions(tilefold_cli_tests PRIVATE
  TILEFOLD_COMMAND="$<TARGET_FILE:tilefold_command>")
add_dependencies(tilefold_cli_tests tilefold_command)
tilefold_require(nlohmann_json)
target_link_libraries(tilefold_cli_tests
  PRIVATE tilefold_cli nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
gtest_discover_tests(tilefold_cli_tests TEST_PREFIX cli. DISCOVERY_MODE PRE_TEST)

# The library reads TILEFOLD_ISA once, so each value takes a process.
function(tilefold_command_test name isa expected)
  add_test(NAME cli.${name} COMMAND tilefold_command ${ARGN})
  set_tests_properties(cli.${name} PROPERTIES
    ENVIRONMENT TILEFOLD_ISA=${isa} PASS_REGULAR_EXPRESSION ${expected})
endfunction()
tilefold_command_test(InfoTellsOfTheInterpreter interpreter "are interpreted" info)
tilefold_command_test(ExplainTellsOfTheInterpreter interpreter "are interpreted"
                      explain ic4oc4ih4kh3)
tilefold_command_test(BadIsaIsShown mmx "tilefold: .*TILEFOLD_ISA" check ic4oc4ih4kh3)

add_test(NAME cli.Sweep
         COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/sweep_test.py $<TARGET_FILE:tilefold_command>)
