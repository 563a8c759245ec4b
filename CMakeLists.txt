cmake_minimum_required(VERSION 3.25)
project(tilefold VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Convolution kernels for the CPU, generated at run time")

option(TILEFOLD_BUILD_CLI "Build the tilefold command" ${PROJECT_IS_TOP_LEVEL})
option(TILEFOLD_BUILD_TESTS "Build the tests" OFF)
option(TILEFOLD_BUILD_PYTHON "Build the Python module" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra)

include(cmake/dependencies.cmake)

add_subdirectory(src)
if(TILEFOLD_BUILD_CLI OR TILEFOLD_BUILD_TESTS)
  add_subdirectory(cli)
endif()
if(TILEFOLD_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TILEFOLD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
