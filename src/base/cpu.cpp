#include "base/cpu.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "base/error.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/matrix_permission.hpp"

namespace tilefold::impl {
namespace {

// A machine may have cores of several kinds, or ones that are hidden from this process.
int first_allowed_cpu() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return std::max(sched_getcpu(), 0);
  int index = 0;
  while (!CPU_ISSET(index, &mask)) ++index;
  return index;
}

#if defined(__x86_64__)
bool is_intel() { return static_cast<bool>(__builtin_cpu_is("intel")); }
bool is_zen_3_or_4() { return static_cast<bool>(__builtin_cpu_is("amdfam19h")); }

enum CpuidRegister { kEax, kEbx, kEcx, kEdx };

// For features that not every compiler's __builtin_cpu_supports knows.
bool has_feature(unsigned leaf, unsigned subleaf, CpuidRegister index, int bit) {
  std::array<unsigned, 4> words{};
  __get_cpuid_count(leaf, subleaf, &words[kEax], &words[kEbx], &words[kEcx], &words[kEdx]);
  return (words[index] >> bit & 1) != 0;
}
#else
bool is_intel() { return false; }
bool is_zen_3_or_4() { return false; }
#endif

// The constants that tools/fit prints for a new CPU go here.
Tuning detect_tuning(const Target& target) {
  Tuning tuning{.avoids_bf16 = is_intel()};
  read_caches(tuning, "/sys/devices/system/cpu");
  // Intel's server CPUs reach their L3 over a mesh, at little more than the speed of memory.
  const bool is_intel_server = is_intel() && can_run(Isa::avx512);
  if (can_run(Isa::avx2) && !is_intel_server) tuning.costs.l3_bandwidth = 16;
  // Skylake to Ice Lake have two ports for loads, and only 1.5 MiB of L3 for each core.
  if (is_intel_server && !can_run(Isa::avx2_vnni)) {
    tuning.avoids_rereading = target.lanes == 16;
    tuning.costs.l3_share = 1.0 / 12;
  }
  if (is_zen_3_or_4()) {
    tuning.vector_cycles = target.lanes / 8;
    tuning.costs.l3_bandwidth = 32;
    tuning.costs.memory_bandwidth = 7;
  }
  return tuning;
}

Cpu detect_cpu() {
  const char* cap = std::getenv("TILEFOLD_ISA");
  const Target target =
      Target::native(cap != nullptr && *cap != '\0' ? best_isa(parse_isa(cap)) : best_isa());
  return {target, detect_tuning(target)};
}

}  // namespace

bool can_run(Isa isa) {
#if defined(__x86_64__)
  // The built-in also checks that the operating system saves the registers.
  __builtin_cpu_init();
  switch (isa) {
    case Isa::interpreter: break;
    case Isa::avx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             has_feature(1, 0, kEcx, 29);  // F16C
    case Isa::avx2_vnni: return can_run(Isa::avx2) && has_feature(7, 1, kEax, 4);
    case Isa::avx512:
      return can_run(Isa::avx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
             __builtin_cpu_supports("avx512vl");
    case Isa::avx512_vnni: return can_run(Isa::avx512) && has_feature(7, 0, kEcx, 11);
    case Isa::avx512_bf16: return can_run(Isa::avx512_vnni) && has_feature(7, 1, kEax, 5);
    case Isa::amx:  // Its tiles, with bf16 and with int8.
      return can_run(Isa::avx512_bf16) && has_feature(7, 0, kEdx, 24) &&
             has_feature(7, 0, kEdx, 22) && has_feature(7, 0, kEdx, 25) &&
             system_supports_matrices();
  }
#endif
  return isa == Isa::interpreter;
}

Isa best_isa(Isa cap) { return can_run(cap) ? cap : best_isa(fallback_of(cap)); }

std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

// From sysfs, because sysconf and CPUID report a whole socket's L3 on AMD CPUs.
void read_caches(Tuning& tuning, const std::string& cpus) {
  const int number = first_allowed_cpu();
  for (int index = 0;; ++index) {
    const std::string folder = concat(cpus, "/cpu", number, "/cache/index", index, "/");
    int level = 0;
    int64_t kibibytes = 0;
    std::string type;
    std::ifstream(folder + "level") >> level;
    std::ifstream(folder + "size") >> kibibytes;
    std::ifstream(folder + "type") >> type;
    if (level == 0) return;
    if (kibibytes <= 0 || type == "Instruction") continue;
    if (level == 1) tuning.l1_bytes = kibibytes << 10;
    if (level == 2) tuning.l2_bytes = kibibytes << 10;
    if (level == 3) tuning.l3_bytes = kibibytes << 10;
  }
}

const Cpu& host_cpu() {
  const Cpu& cpu = made_once([] { return detect_cpu(); });
  if (!cpu.target.has_matrices || !were_matrices_refused()) return cpu;
  return made_once([&] { return without_matrices(cpu); });
}

}  // namespace tilefold::impl
