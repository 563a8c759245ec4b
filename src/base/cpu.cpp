#include "base/cpu.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#include <sched.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <fstream>

#include "base/error.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/matrix_permission.hpp"

namespace tilefold::impl {
namespace {

constexpr std::array kIsaNames{"interpreter", "avx2",        "avx2_vnni", "avx512",
                               "avx512_vnni", "avx512_bf16", "amx"};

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

Cpu detect_cpu() {
  const char* cap = std::getenv("TILEFOLD_ISA");
  Cpu cpu{Target::native(cap != nullptr && *cap != '\0' ? best_isa(parse_isa(cap)) : best_isa())};
  read_caches(cpu, "/sys/devices/system/cpu");
  // Intel's server CPUs reach their L3 over a mesh, at little more than the speed of memory.
  if (can_run(Isa::avx2) && !(is_intel() && can_run(Isa::avx512))) cpu.l3_bandwidth = 16;
  cpu.target.avoids_bf16 = is_intel();
  // Skylake to Ice Lake have two ports for loads, and only 1.5 MiB of L3 for each core.
  if (is_intel() && can_run(Isa::avx512) && !can_run(Isa::avx2_vnni)) {
    cpu.target.avoids_rereading = cpu.target.lanes == 16;
    cpu.l3_share = 1.0 / 12;
  }
  if (is_zen_3_or_4()) {
    cpu.target.vector_cycles = cpu.target.lanes / 8;
    cpu.l3_bandwidth = 32;
    cpu.memory_bandwidth = 7;
  }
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
  refuse(
      "TILEFOLD_ISA is \"", name,
      "\", but it must be interpreter, avx2, avx2_vnni, avx512, avx512_vnni, avx512_bf16 or amx");
}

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

Isa best_isa(Isa cap) {
  return can_run(cap) ? cap : best_isa(static_cast<Isa>(static_cast<int>(cap) - 1));
}

std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

// From sysfs, because sysconf and CPUID report a whole socket's L3 on AMD CPUs.
void read_caches(Cpu& cpu, const std::string& cpus) {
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
    if (level == 1) cpu.l1_bytes = kibibytes << 10;
    if (level == 2) cpu.l2_bytes = kibibytes << 10;
    if (level == 3) cpu.l3_bytes = kibibytes << 10;
  }
}

const Cpu& host_cpu() {
  const Cpu& cpu = made_once([] { return detect_cpu(); });
  if (!cpu.target.has_matrices || !were_matrices_refused()) return cpu;
  return made_once([&] { return without_matrices(cpu); });
}

}  // namespace tilefold::impl
