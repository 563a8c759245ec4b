# The `fuzz` preset instruments all that these link.
foreach(target abi_fuzzer text_fuzzer)
  add_executable(${target} ${target}.cpp)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
endforeach()
target_link_libraries(abi_fuzzer PRIVATE tilefold::static)
target_link_libraries(text_fuzzer PRIVATE tilefold_cli)
