# A toolchain file for Apple silicon with Zig. `tools/test macos` puts these programs on the path.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER zig-cc)
set(CMAKE_CXX_COMPILER zig-c++)
find_program(CMAKE_AR zig-ar REQUIRED)
find_program(CMAKE_RANLIB zig-ranlib REQUIRED)
set(CMAKE_INSTALL_NAME_TOOL true) # Nothing is installed.

# The host's libraries and headers would not do.
set(CMAKE_FIND_ROOT_PATH /nowhere)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
