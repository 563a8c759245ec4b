tilefold_require(GTest)
tilefold_require(rapidcheck)
include(GoogleTest)

# Tests of the insides. Most run once for each back end.
file(GLOB_RECURSE inside_tests CONFIGURE_DEPENDS base/*.cpp jit/*.cpp kernels/*.cpp ops/*.cpp)
if(NOT linux IN_LIST tilefold_systems)
  list(FILTER inside_tests EXCLUDE REGEX "/base/linux_test\\.cpp$")
endif()
add_library(tilefold_backend_tests OBJECT ${inside_tests} support/arena.cpp support/case.cpp
  support/property.cpp support/random_case.cpp support/training_case.cpp)
target_include_directories(tilefold_backend_tests PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilefold_backend_tests
  PUBLIC tilefold_reference tilefold::static GTest::gtest rapidcheck)

# The NEON encoder's test takes the names of all its instructions from their table.
set(table ${PROJECT_SOURCE_DIR}/src/jit/arm/encoding.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(STRINGS ${table} names REGEX "^ +k[A-Za-z0-9]+{")
list(JOIN names "\n" names)
string(REGEX REPLACE " +(k[A-Za-z0-9]+){[^\n]*" "\\1," names "${names}")
file(CONFIGURE OUTPUT generated/neon_forms.inc CONTENT "${names}\n")
target_include_directories(tilefold_backend_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_executable(tilefold_tests)
target_link_libraries(tilefold_tests PRIVATE tilefold_backend_tests GTest::gtest_main)
gtest_discover_tests(tilefold_tests DISCOVERY_MODE PRE_TEST)

# Tests of whole networks, on the public API.
file(GLOB network_tests CONFIGURE_DEPENDS network/*.cpp)
add_executable(tilefold_network_tests ${network_tests})
target_include_directories(tilefold_network_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilefold_network_tests
  PRIVATE tilefold_reference tilefold::static GTest::gmock GTest::gtest_main)
gtest_discover_tests(tilefold_network_tests DISCOVERY_MODE PRE_TEST)

# Tests of the public API.
file(GLOB api_tests CONFIGURE_DEPENDS api/*.cpp)
add_executable(tilefold_api_tests ${api_tests})
target_include_directories(tilefold_api_tests PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilefold_api_tests PRIVATE tilefold::static GTest::gtest_main ${CMAKE_DL_LIBS})
gtest_discover_tests(tilefold_api_tests DISCOVERY_MODE PRE_TEST TEST_FILTER -*DISABLED_*)

target_compile_definitions(tilefold_api_tests PRIVATE
  TILEFOLD_SHARED_LIBRARY="$<TARGET_FILE:tilefold_shared>")
add_dependencies(tilefold_api_tests tilefold_shared)

# Optimising these would take longer than it saves.
tilefold_optimise(tilefold_api_tests 0)
tilefold_optimise(tilefold_backend_tests 1)
tilefold_optimise(tilefold_network_tests 1)

if(WIN32)
  target_sources(tilefold_api_tests PRIVATE host/windows_test.cpp)
  set_source_files_properties(host/windows_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
if(NOT linux IN_LIST tilefold_systems)
  return()
endif()

# Tests of the library inside a host program.
target_sources(tilefold_api_tests PRIVATE host/memory_test.cpp host/process_test.cpp host/workloads.cpp)

# A program of its own, because it counts and refuses allocations.
add_executable(tilefold_allocation_tests
  host/allocation_test.cpp host/cache_test.cpp host/failure_test.cpp host/interruption_test.cpp
  host/ledger.cpp host/workloads.cpp)
target_link_options(tilefold_allocation_tests PRIVATE
  LINKER:--wrap=free,--wrap=mmap,--wrap=mprotect,--wrap=munmap,--wrap=malloc)
target_include_directories(tilefold_allocation_tests PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilefold_allocation_tests PRIVATE tilefold::static GTest::gtest_main ${CMAKE_DL_LIBS})
gtest_discover_tests(tilefold_allocation_tests DISCOVERY_MODE PRE_TEST TEST_FILTER -*DISABLED_*)

# The property tests with thirty times the cases: too long for every run.
add_custom_target(long_tests
  ${CMAKE_COMMAND} -E env TILEFOLD_TEST_EFFORT=30 $<TARGET_FILE:tilefold_tests>
  DEPENDS tilefold_tests USES_TERMINAL)

# The tests of some back ends alone, linked so that they can run under an emulator.
add_executable(tilefold_emulated_tests EXCLUDE_FROM_ALL support/emulated_main.cpp)
target_link_libraries(tilefold_emulated_tests PRIVATE tilefold_backend_tests -static)

add_subdirectory(cli)

tilefold_optimise(tilefold_allocation_tests 0)
tilefold_optimise(tilefold_cli_tests 0)

# Only the product is instrumented, with the tests that compile its C++ headers. The others, and the
# reference, are the same objects as without sanitizers, which a compiler cache has already.
if(TILEFOLD_SANITIZE)
  # These four checks take long to compile, and ASan catches most of what they would.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=null,object-size,pointer-overflow,vptr
                 -fno-sanitize-recover=all)
  foreach(target tilefold_objects tilefold_cli tilefold_api_tests)
    target_compile_options(${target} PRIVATE
      ${sanitizers} -g1 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS -UNDEBUG
      -w # Instrumented code draws false warnings, and the plain build has the true ones.
      $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  endforeach()
  target_compile_options(tilefold_objects PRIVATE -Og)
  target_compile_options(tilefold_cli PRIVATE -O0)
  target_link_options(tilefold_shared PUBLIC ${sanitizers})
  target_link_options(tilefold_static INTERFACE ${sanitizers})
  # The linker keeps the first copy of an inline function, which must be an instrumented one.
  foreach(target tilefold_tests tilefold_api_tests tilefold_allocation_tests tilefold_cli_tests
                 tilefold_network_tests)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:tilefold_objects>)
  endforeach()
  target_sources(tilefold_cli_tests PRIVATE $<TARGET_OBJECTS:tilefold_cli>)
endif()
