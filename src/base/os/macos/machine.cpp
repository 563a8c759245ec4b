// macOS's side of os.hpp for the CPUs. Level 0 of performance has the fastest cores.
#include <sys/sysctl.h>

#include <algorithm>

#include "base/arm_cores.hpp"
#include "base/os.hpp"

namespace tilefold::impl::os {
namespace {

// A number of 32 bits fills the low half, and one that the system lacks is 0.
int64_t system_number(const char* name) {
  int64_t value = 0;
  size_t size = sizeof value;
  sysctlbyname(name, &value, &size, nullptr, 0);
  return value;
}

}  // namespace

std::string cpu_name() {
  std::array<char, 128> name{"unknown"};
  size_t size = name.size() - 1;
  sysctlbyname("machdep.cpu.brand_string", name.data(), &size, nullptr, 0);
  return name.data();
}

// Only cores that macOS calls efficient are little. Some chips have two levels of fast ones.
int usable_cpus() {
  const int64_t levels = system_number("hw.nperflevels");
  const std::string last = concat("hw.perflevel", levels - 1, ".");
  std::array<char, 32> kind{};
  size_t size = kind.size() - 1;
  sysctlbyname((last + "name").c_str(), kind.data(), &size, nullptr, 0);
  const bool has_little = levels > 1 && std::string_view(kind.data()) == "Efficiency";
  const int64_t little = has_little ? system_number((last + "logicalcpu").c_str()) : 0;
  return static_cast<int>(std::max<int64_t>(system_number("hw.logicalcpu") - little, 1));
}

// The cores of a cluster share a large L2, which so stands for both a core's own and L3.
CacheSizes cache_sizes() {
  const int64_t l2 = system_number("hw.perflevel0.l2cachesize");
  const int64_t sharers = std::max<int64_t>(system_number("hw.perflevel0.cpusperl2"), 1);
  return {system_number("hw.perflevel0.l1dcachesize"), l2 / sharers, l2};
}

bool supports_matrices() { return false; }
bool request_matrices() { return false; }

ArmFeatures arm_features() {
  return {.dot = system_number("hw.optional.arm.FEAT_DotProd") != 0,
          .i8mm = system_number("hw.optional.arm.FEAT_I8MM") != 0,
          .bf16 = system_number("hw.optional.arm.FEAT_BF16") != 0};
}

uint32_t arm_core_id() { return kAppleCore; }

}  // namespace tilefold::impl::os
