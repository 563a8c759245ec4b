# What differs between architectures, systems and compilers.
include_guard()

# These name the folders of src/ that this build takes.
set(tilefold_architecture ${CMAKE_SYSTEM_PROCESSOR})
if(CMAKE_OSX_ARCHITECTURES)
  set(tilefold_architecture ${CMAKE_OSX_ARCHITECTURES})
endif()
if(tilefold_architecture MATCHES "^(x86_64|AMD64|amd64)$")
  set(tilefold_architecture x86)
elseif(tilefold_architecture MATCHES "^(aarch64|arm64|ARM64)$")
  set(tilefold_architecture arm)
endif()

if(WIN32 AND tilefold_architecture STREQUAL x86)
  set(tilefold_systems windows)
elseif(CMAKE_SYSTEM_NAME STREQUAL Darwin AND tilefold_architecture STREQUAL arm)
  set(tilefold_systems macos posix)
elseif(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(tilefold_systems linux posix)
else()
  message(FATAL_ERROR "Tilefold runs on Linux, on macOS for Apple silicon and on Windows for x64, "
                      "but this is ${CMAKE_SYSTEM_NAME} for ${tilefold_architecture}.")
endif()

if(MSVC)
  # It ignores the attributes for GCC, none of which Windows needs.
  add_compile_options(/bigobj /permissive- /utf-8 /wd5030 /Zc:preprocessor)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
  # The interpreter must round each operation as the native back ends do, and a reference must not
  # depend on the architecture.
  add_compile_options(-Wall -Wextra -ffp-contract=off)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  add_compile_options(-Wno-restrict) # It fires falsely inside libstdc++ on "text" + std::string().
endif()
if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0A00)
endif()
if(MINGW)
  add_compile_options(-Wa,-mbig-obj)
  add_link_options(-static) # Users have none of its runtime's DLLs.
endif()

# tilefold_optimise(TARGET LEVEL [CONFIGURATION]) replaces -O3 where that only compiles slower.
function(tilefold_optimise target level)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE $<$<OR:$<EQUAL:${ARGC},2>,$<CONFIG:${ARGN}>>:-O${level}>)
  endif()
endfunction()

# tilefold_export_only(TARGET FUNCTION...). On macOS, hidden visibility is enough.
function(tilefold_export_only target)
  set(list ${CMAKE_CURRENT_BINARY_DIR}/${target})
  if(WIN32)
    list(JOIN ARGN "\n" names)
    file(CONFIGURE OUTPUT ${list}.def CONTENT "EXPORTS\n${names}\n")
    target_sources(${target} PRIVATE ${list}.def)
  elseif(NOT APPLE)
    file(CONFIGURE OUTPUT ${list}.map CONTENT "{ global: ${ARGN}; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${list}.map)
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${list}.map)
  endif()
endfunction()
