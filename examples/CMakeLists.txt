# A project of its own, which uses an installed Tilefold.
cmake_minimum_required(VERSION 3.25)
project(tilefold_examples LANGUAGES C CXX)

find_package(tilefold 0.1 REQUIRED)
set(TILEFOLD_TARGET tilefold::tilefold CACHE STRING "tilefold::tilefold or tilefold::static")

add_executable(first_conv_c first_conv.c)
target_link_libraries(first_conv_c PRIVATE ${TILEFOLD_TARGET})

add_executable(first_conv_cpp first_conv.cpp)
target_link_libraries(first_conv_cpp PRIVATE ${TILEFOLD_TARGET})
