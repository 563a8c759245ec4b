add_library(tilefold_cli STATIC expected.cpp guarded_buffer.cpp reference.cpp)
target_include_directories(tilefold_cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tilefold_cli PUBLIC tilefold::static)
