add_executable(abi_fuzzer abi_fuzzer.cpp)
add_executable(text_fuzzer text_fuzzer.cpp)
target_link_libraries(abi_fuzzer PRIVATE tilefold::static)
target_link_libraries(text_fuzzer PRIVATE tilefold_cli)
target_include_directories(text_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/src)

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang) # The `fuzz` preset instruments all that they link.
  target_link_options(abi_fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_options(text_fuzzer PRIVATE -fsanitize=fuzzer)
  return()
endif()

# With GCC they share the objects of TILEFOLD_SANITIZE, and take only libFuzzer from Clang. Coverage
# guides them through their own code and the command's; in the library it would slow every test.
execute_process(COMMAND clang -print-resource-dir OUTPUT_VARIABLE clang_resources
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_library(TILEFOLD_LIBFUZZER NAMES clang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}
             HINTS ${clang_resources}/lib/linux REQUIRED)

add_library(tilefold_coverage STATIC coverage.cpp)
target_link_options(tilefold_coverage INTERFACE LINKER:--wrap=__sanitizer_cov_trace_pc)
target_compile_options(tilefold_cli PRIVATE -fsanitize-coverage=trace-pc)
target_link_libraries(tilefold_cli PUBLIC tilefold_coverage)
foreach(target abi_fuzzer text_fuzzer)
  target_compile_options(${target} PRIVATE
    $<TARGET_PROPERTY:tilefold_cli,COMPILE_OPTIONS> -idirafter${clang_resources}/include)
  target_link_libraries(${target} PRIVATE tilefold_coverage ${TILEFOLD_LIBFUZZER})
endforeach()
