// Windows' side of os.hpp for the CPUs: their name, number, caches and features.
#include <windows.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os.hpp"
#include "base/os/windows/groups.hpp"

namespace tilefold::impl::os {
namespace {

// A container is a job with a hard cap on its share of all CPUs, in hundredths of a percent.
int64_t quota_of_job(int64_t all_cpus) {
  struct {
    DWORD flags;
    DWORD rate;
  } control{};
  constexpr DWORD kEnabledHardCap = 0x1 | 0x4;
  QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &control, sizeof control,
                            nullptr);
  const bool is_capped = (control.flags & kEnabledHardCap) == kEnabledHardCap;
  return is_capped ? ceil_div(all_cpus * control.rate, 10'000) : all_cpus;
}

}  // namespace

std::string cpu_name() {
  std::array<char, 128> name{};
  auto size = static_cast<DWORD>(name.size());
  const LSTATUS status =
      RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                   "ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(), &size);
  const std::string text = status == ERROR_SUCCESS ? name.data() : "unknown";
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::optional<int> confined_cpus() {
  DWORD_PTR process = 0;
  DWORD_PTR system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
  return process != 0 && process != system ? std::optional(std::popcount(process)) : std::nullopt;
}

int usable_cpus() {
  const auto all = static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
  return std::max(std::min(confined_cpus().value_or(all), static_cast<int>(quota_of_job(all))), 1);
}

// The first core is one of the fastest.
CacheSizes cache_sizes() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  CacheSizes sizes{};
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return sizes;
  for (const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& part : parts) {
    if (part.Relationship == RelationCache && (part.ProcessorMask & 1) != 0 &&
        part.Cache.Type != CacheInstruction && part.Cache.Level - 1U < sizes.size()) {
      sizes[part.Cache.Level - 1] = part.Cache.Size;
    }
  }
  return sizes;
}

// Where Windows has enabled AMX's state, a thread gets it on first use.
bool supports_matrices() {
  constexpr DWORD64 kTileState = DWORD64{3} << 17;
  return (GetEnabledXStateFeatures() & kTileState) == kTileState;
}

bool request_matrices() { return supports_matrices(); }

}  // namespace tilefold::impl::os
