// The library's two entry points, and the factory that offers a provider for the CPU.
#if defined(_WIN32)
#include <windows.h>
#endif

#include "onnx/plugin/provider.hpp"

namespace tilefold::onnx {
namespace {

const char* runtime_version = "";

OrtStatus* offer_cpu(OrtEpFactory* factory, const OrtHardwareDevice* const* hardware, size_t count,
                     OrtEpDevice** devices, size_t room, size_t* offered) noexcept {
  *offered = 0;
  return guarded([&] {
    isa();  // It throws if TILEFOLD_ISA is wrong.
    for (const OrtHardwareDevice* device : std::span(hardware, count)) {
      if (*offered > 0 || room == 0) return;
      if (Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, devices));
      *offered = 1;
    }
  });
}

OrtStatus* create_provider(OrtEpFactory* /*factory*/, const OrtHardwareDevice* const* /*hardware*/,
                           const OrtKeyValuePairs* const* /*metadata*/, size_t /*count*/,
                           const OrtSessionOptions* options, const OrtLogger* /*logger*/,
                           OrtEp** provider) noexcept {
  return guarded([&] {
    *provider =
        std::make_unique<Provider>(Ort::ConstSessionOptions(options), runtime_version).release();
  });
}

// The CPU provider's memory serves, so there are no allocators, transfers or streams.
OrtEpFactory make_factory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = kApiVersion;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Tilefold"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return 0U; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return tilefold_version(); };
  factory.GetSupportedDevices = offer_cpu;
  factory.CreateEp = create_provider;
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*,
                                  OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace

extern "C" TILEFOLD_API OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                                     const OrtLogger* /*logger*/,
                                                     OrtEpFactory** factories, size_t room,
                                                     size_t* count) noexcept {
  const OrtApi* const api = base->GetApi(kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Tilefold needs ONNX Runtime 1.23 or later");
  }
  Ort::InitApi(api);
#if defined(_WIN32)  // Elsewhere, the linker sees to it that the library stays.
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&runtime_version), &library);
#endif
  runtime_version = base->GetVersionString();
  // It has no state and the library is never unloaded, so sessions may outlive a registration.
  static OrtEpFactory factory = make_factory();
  *count = std::min<size_t>(room, 1);
  if (room > 0) factories[0] = &factory;
  return nullptr;
}

extern "C" TILEFOLD_API OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) noexcept {
  return nullptr;
}

}  // namespace tilefold::onnx
