#include "base/cpu.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <fstream>

#include "base/error.hpp"

namespace tilefold::impl {
namespace {

constexpr std::array kIsaNames{"interpreter", "avx2", "avx512"};

// From sysfs, because sysconf and CPUID report a whole socket's L3 on AMD CPUs.
void read_caches(Cpu& cpu) {
  for (int index = 0;; ++index) {
    const std::string folder = concat("/sys/devices/system/cpu/cpu0/cache/index", index, "/");
    int level = 0;
    int64_t kibibytes = 0;
    std::string type;
    std::ifstream(folder + "level") >> level;
    std::ifstream(folder + "size") >> kibibytes;
    std::ifstream(folder + "type") >> type;
    if (level == 0) return;
    if (kibibytes <= 0 || type == "Instruction") continue;
    if (level == 1) cpu.l1_bytes = kibibytes << 10;
    if (level == 2) cpu.l2_bytes = kibibytes << 10;
    if (level == 3) cpu.l3_bytes = kibibytes << 10;
  }
}

// Intel's server CPUs reach their L3 over a mesh, at little more than the speed of memory.
bool has_fast_l3() {
#if defined(__x86_64__)
  return best_isa() != Isa::avx512 || !static_cast<bool>(__builtin_cpu_is("intel"));
#else
  return false;
#endif
}

Cpu detect_cpu() {
  Isa isa = best_isa();
  const char* cap = std::getenv("TILEFOLD_ISA");
  if (cap != nullptr && *cap != '\0') isa = std::min(isa, parse_isa(cap));
  Cpu cpu{Target::native(isa)};
  read_caches(cpu);
  if (has_fast_l3()) cpu.l3_bandwidth = 16;
  return cpu;
}

}  // namespace

const char* isa_name(Isa isa) { return kIsaNames.at(static_cast<size_t>(isa)); }

Isa parse_isa(std::string_view name) {
  const auto same_letter = [](unsigned char a, char b) { return std::tolower(a) == b; };
  for (size_t i = 0; i < kIsaNames.size(); ++i) {
    if (std::ranges::equal(name, std::string_view(kIsaNames[i]), same_letter)) {
      return static_cast<Isa>(i);
    }
  }
  refuse("TILEFOLD_ISA is \"", name, "\", but it must be interpreter, avx2 or avx512");
}

Isa best_isa() {
#if defined(__x86_64__)
  // These also check that the operating system saves the registers.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::interpreter;
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl")) {
    return Isa::avx2;
  }
  return Isa::avx512;
#else
  return Isa::interpreter;
#endif
}

std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

const Cpu& host_cpu() {
  static const Cpu cpu = detect_cpu();
  return cpu;
}

}  // namespace tilefold::impl
