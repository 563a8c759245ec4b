# tilefold_find_onnxruntime_headers() defines the target onnxruntime_headers, or warns that it
# cannot. Debian 12 and ONNX Runtime's wheels have no headers, so a build by pip that finds none takes
# those of conda-forge's package.
include_guard()

function(_tilefold_has_plugin_api result directory)
  file(STRINGS ${directory}/onnxruntime_c_api.h line REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" version "${line}")
  if(NOT version GREATER_EQUAL 23)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

macro(_tilefold_look_for_headers)
  find_path(headers onnxruntime_cxx_api.h HINTS ${prefix}/include
            PATH_SUFFIXES onnxruntime onnxruntime/core/session
            VALIDATOR _tilefold_has_plugin_api NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
endmacro()

function(tilefold_find_onnxruntime_headers)
  set(prefix ${PROJECT_BINARY_DIR}/dependencies/onnxruntime)
  _tilefold_look_for_headers()
  if(NOT headers AND SKBUILD)
    execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/conda_install.py
                            --no-deps ${prefix} "onnxruntime-cpp 1.24.* *cpu")
    _tilefold_look_for_headers()
  endif()
  if(NOT headers)
    message(WARNING "The plugin for ONNX Runtime will not be built. To build it, put the headers of "
                    "ONNX Runtime 1.23 or later on CMAKE_PREFIX_PATH; conda-forge's onnxruntime-cpp "
                    "has them. To do without, pass -DTILEFOLD_BUILD_ONNX=OFF.\n")
    return()
  endif()
  add_library(onnxruntime_headers INTERFACE IMPORTED)
  target_include_directories(onnxruntime_headers INTERFACE ${headers})
endfunction()
