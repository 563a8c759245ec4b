// ONNX Runtime's C++ API, of which the plugin uses only what version 1.23 has.
#pragma once

#define ORT_API_MANUAL_INIT  // The plugin is given the API, and links with nothing of theirs.
#include <onnxruntime_cxx_api.h>

#include "tilefold/tilefold.hpp"

namespace tilefold::onnx {

inline constexpr uint32_t kApiVersion = 23;
inline constexpr const char* kProviderName = "TilefoldExecutionProvider";

// Turns what `body` throws into a status, since no exception may reach ONNX Runtime.
template <class Body>
OrtStatus* guarded(Body body) noexcept {
  const OrtApi& api = Ort::GetApi();
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    const bool is_callers = error.status() == TILEFOLD_INVALID_ARGUMENT;
    return api.CreateStatus(is_callers ? ORT_INVALID_ARGUMENT : ORT_FAIL, error.what());
  } catch (const Ort::Exception& error) {
    return api.CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return api.CreateStatus(ORT_FAIL, error.what());
  }
}

}  // namespace tilefold::onnx
