// Linux's side of os.hpp for the CPUs: their name, number and caches, and the permission for AMX.
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/error.hpp"
#include "base/linux/system_files.hpp"

namespace tilefold::impl::os {
namespace {

// A machine may have cores of several kinds, or ones that are hidden from this process.
int first_allowed_cpu() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return std::max(sched_getcpu(), 0);
  int index = 0;
  while (!CPU_ISSET(index, &mask)) ++index;
  return index;
}

// The numbers of arch_prctl, which older systems' headers lack.
constexpr int kGetSupported = 0x1021;
constexpr int kRequestPermission = 0x1023;
constexpr int kTileData = 18;

bool control_features([[maybe_unused]] int request, [[maybe_unused]] auto argument) {
#if defined(__x86_64__)
  return syscall(SYS_arch_prctl, request, argument) == 0;
#else
  return false;
#endif
}

}  // namespace

std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

int usable_cpus() {
  cpu_set_t mask;
  const int cpus = sched_getaffinity(0, sizeof mask, &mask) == 0
                       ? CPU_COUNT(&mask)
                       : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(std::min(cpus, cgroup_cpus("/proc/self").value_or(cpus)), 1);
}

// The sizes come from sysfs, because sysconf and CPUID report a whole socket's L3 on AMD CPUs.
CacheSizes cache_sizes_in(const std::string& cpus) {
  const int number = first_allowed_cpu();
  CacheSizes sizes{};
  for (int index = 0;; ++index) {
    const std::string folder = concat(cpus, "/cpu", number, "/cache/index", index, "/");
    size_t level = 0;
    int64_t kibibytes = 0;
    std::string type;
    std::ifstream(folder + "level") >> level;
    std::ifstream(folder + "size") >> kibibytes;
    std::ifstream(folder + "type") >> type;
    if (level == 0) return sizes;
    if (level <= sizes.size() && kibibytes > 0 && type != "Instruction") {
      sizes[level - 1] = kibibytes << 10;
    }
  }
}

CacheSizes cache_sizes() { return cache_sizes_in("/sys/devices/system/cpu"); }

bool supports_matrices() {
  uint64_t features = 0;
  return control_features(kGetSupported, &features) && (features >> kTileData & 1) != 0;
}

// Linux refuses if a thread's signal stack has no room for AMX's registers.
bool request_matrices() { return control_features(kRequestPermission, uint64_t{kTileData}); }

}  // namespace tilefold::impl::os
