// Linux's side of os.hpp for the CPUs: their name, number, caches and features.
#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <numeric>

#include "base/arm_cores.hpp"
#include "base/error.hpp"
#include "base/os/linux/system_files.hpp"

namespace tilefold::impl::os {
namespace {

constexpr const char* kCpusFolder = "/sys/devices/system/cpu";

std::vector<int> allowed_cpus() {
  std::vector<int> numbers;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) {
    numbers.resize(std::max(std::thread::hardware_concurrency(), 1U));
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }
  for (int number = 0; number < CPU_SETSIZE; ++number) {
    if (CPU_ISSET(number, &mask)) numbers.push_back(number);
  }
  return numbers;
}

int fastest_cpu(const std::string& cpus) { return big_cpus_in(cpus, allowed_cpus()).front(); }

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
  return arm_core_id() != 0 ? describe_arm_core(arm_core_id()).name : "unknown";
}

std::vector<int> big_cpus_in(const std::string& cpus, const std::vector<int>& allowed) {
  std::vector<std::pair<int, int>> by_speed;
  for (const int number : allowed) {
    int capacity = 0;
    if (!(std::ifstream(concat(cpus, "/cpu", number, "/cpu_capacity")) >> capacity)) return allowed;
    by_speed.emplace_back(-capacity, number);
  }
  std::ranges::sort(by_speed);
  std::vector<int> big;
  for (const auto& [slowness, number] : by_speed) {
    if (2 * slowness <= by_speed.front().first) big.push_back(number);
  }
  return big;
}

int usable_cpus() {
  const auto cpus = static_cast<int>(big_cpus_in(kCpusFolder, allowed_cpus()).size());
  return std::max(std::min(cpus, cgroup_cpus("/proc/self").value_or(cpus)), 1);
}

// The sizes come from sysfs, because sysconf and CPUID report a whole socket's L3 on AMD CPUs.
CacheSizes cache_sizes_in(const std::string& cpus) {
  const int number = fastest_cpu(cpus);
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

CacheSizes cache_sizes() { return cache_sizes_in(kCpusFolder); }

bool supports_matrices() {
  uint64_t features = 0;
  return control_features(kGetSupported, &features) && (features >> kTileData & 1) != 0;
}

// Linux refuses if a thread's signal stack has no room for AMX's registers.
bool request_matrices() { return control_features(kRequestPermission, uint64_t{kTileData}); }

// The bits are HWCAP_ASIMDDP, HWCAP2_I8MM and HWCAP2_BF16, which older systems' headers lack.
ArmFeatures arm_features() {
  const auto has = [](int word, int bit) { return (getauxval(word) >> bit & 1) != 0; };
  return {.dot = has(AT_HWCAP, 20), .i8mm = has(AT_HWCAP2, 13), .bf16 = has(AT_HWCAP2, 14)};
}

uint32_t arm_core_id() {
  uint32_t id = 0;
  std::ifstream(
      concat(kCpusFolder, "/cpu", fastest_cpu(kCpusFolder), "/regs/identification/midr_el1")) >>
      std::hex >> id;
  return id;
}

}  // namespace tilefold::impl::os
