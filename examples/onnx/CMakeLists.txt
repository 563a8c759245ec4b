# A project of its own, which uses an installed ONNX Runtime. It loads Tilefold when it runs.
cmake_minimum_required(VERSION 3.25)
project(tilefold_onnx_example LANGUAGES CXX)

find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)

add_executable(run_model run_model.cpp)
target_compile_features(run_model PRIVATE cxx_std_20)
target_include_directories(run_model SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(run_model PRIVATE ${ONNXRUNTIME_LIBRARY})
