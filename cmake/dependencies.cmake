# tilefold_require(NAME) makes a dependency's targets available: the system's copy if there is one,
# else a pinned release, which is built on demand and never installed with Tilefold. A folder
# NAME in TILEFOLD_SOURCES takes the place of that release's download.
include_guard()

function(tilefold_require name)
  # The Debian package, the GitHub repository, the tag and a target that the package defines.
  set(pin_xbyak libxbyak-dev herumi/xbyak v6.68 xbyak::xbyak)
  set(pin_fmt libfmt-dev fmtlib/fmt 10.2.1 fmt::fmt)
  set(pin_nlohmann_json nlohmann-json3-dev nlohmann/json v3.11.3 nlohmann_json::nlohmann_json)
  set(pin_RapidJSON rapidjson-dev Tencent/rapidjson v1.1.0 RapidJSON)
  set(pin_re2 libre2-dev google/re2 2022-06-01 re2::re2) # Those after 2023-03-01 need Abseil.
  set(pin_GTest "libgtest-dev libgmock-dev" google/googletest v1.14.0 GTest::gtest)
  set(pin_rapidcheck librapidcheck-dev emil-e/rapidcheck
      ff6af6fc683159deb51c543b065eba14dfcf329b rapidcheck) # It has no tags.
  if(NOT DEFINED pin_${name})
    message(FATAL_ERROR "tilefold_require: ${name} is not a known dependency")
  endif()
  list(POP_FRONT pin_${name} package repository tag target)

  if(NOT TARGET ${target})
    find_package(${name} CONFIG QUIET)
  endif()
  if(NOT TARGET ${target} AND COMMAND _tilefold_find_${name})
    cmake_language(CALL _tilefold_find_${name})
  endif()
  if(TARGET ${target})
    return()
  endif()

  set(root ${PROJECT_BINARY_DIR}/dependencies/${name}-${tag})
  set(source ${root}/source)
  if(TILEFOLD_SOURCES AND EXISTS ${TILEFOLD_SOURCES}/${name})
    set(source ${TILEFOLD_SOURCES}/${name})
  elseif(NOT EXISTS ${source})
    _tilefold_fetch(${name} "${package}" https://github.com/${repository}/archive/${tag}.tar.gz
                    ${root})
  endif()
  if(name MATCHES "^(RapidJSON|xbyak)$") # Only their headers are needed.
    if(name STREQUAL RapidJSON)
      set(source ${source}/include)
    endif()
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${source})
    return()
  endif()
  set(RC_ENABLE_GTEST ON)
  set(RE2_BUILD_TESTING OFF)
  set(CMAKE_UNITY_BUILD OFF) # Its files may not compile as one.
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW) # So that its option() heeds the lines above.
  set(CMAKE_POLICY_VERSION_MINIMUM 3.10) # CMake 4 refuses the minimum that old releases state.
  set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS} -w") # Its warnings are not ours to fix.
  add_subdirectory(${source} ${root}/build EXCLUDE_FROM_ALL SYSTEM)
endfunction()

# Debian 12 has these two without CMake targets.
function(_tilefold_find_RapidJSON)
  find_path(headers rapidjson/encodedstream.h NO_CACHE)
  if(headers)
    add_library(RapidJSON INTERFACE IMPORTED)
    target_include_directories(RapidJSON INTERFACE ${headers})
  endif()
endfunction()

# It takes the static library, so that the command runs without RE2, unless that needs Abseil.
function(_tilefold_find_re2)
  find_path(headers re2/re2.h NO_CACHE)
  find_library(archive libre2.a NO_CACHE)
  if(headers AND archive)
    file(STRINGS ${headers}/re2/re2.h abseil REGEX "#include .absl/")
    if(NOT abseil)
      add_library(re2::re2 INTERFACE IMPORTED)
      target_include_directories(re2::re2 INTERFACE ${headers})
      target_link_libraries(re2::re2 INTERFACE ${archive} -pthread)
    endif()
  endif()
endfunction()

# Unpacks `url` into `root`/source. FetchContent would do, but it cannot say what to install when
# the network is out of reach.
function(_tilefold_fetch name package url root)
  message(STATUS "${name} is not installed: fetching ${url}")
  file(DOWNLOAD ${url} ${root}/archive.tar.gz STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 20
       TIMEOUT 120)
  list(POP_FRONT status code reason)
  if(NOT code EQUAL 0)
    message(FATAL_ERROR "${name} is not installed, and fetching ${url} failed: ${reason}.\n"
                        "On Debian or Ubuntu, install it with\n" "  apt-get install ${package}\n")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${root}/archive.tar.gz DESTINATION ${root}/unpacked)
  file(GLOB top ${root}/unpacked/*)
  file(RENAME ${top} ${root}/source)
endfunction()
