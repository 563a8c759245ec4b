# Defines tilefold::tilefold, the shared library, and tilefold::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/tilefold-targets.cmake)
