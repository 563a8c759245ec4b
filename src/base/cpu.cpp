#include "base/cpu.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <array>

#include "base/fork_safe_locks.hpp"
#include "base/matrix_permission.hpp"
#include "base/os.hpp"

namespace tilefold::impl {
namespace {

#if defined(__x86_64__)
bool is_intel() { return static_cast<bool>(__builtin_cpu_is("intel")); }
bool is_zen_3_or_4() { return static_cast<bool>(__builtin_cpu_is("amdfam19h")); }

enum CpuidRegister { kEax, kEbx, kEcx, kEdx };

unsigned cpuid(unsigned leaf, unsigned subleaf, CpuidRegister index) {
  std::array<unsigned, 4> words{};
  __get_cpuid_count(leaf, subleaf, &words[kEax], &words[kEbx], &words[kEcx], &words[kEdx]);
  return words[index];
}

// For features that not every compiler's __builtin_cpu_supports knows.
bool has_feature(unsigned leaf, unsigned subleaf, CpuidRegister index, int bit) {
  return (cpuid(leaf, subleaf, index) >> bit & 1) != 0;
}

bool is_zen_5() { return __builtin_cpu_is("amd") && (cpuid(1, 0, kEax) >> 20 & 0xff) == 0xb; }
#else
bool is_intel() { return false; }
bool is_zen_3_or_4() { return false; }
bool is_zen_5() { return false; }
#endif

void fit_to_zen_3(Tuning& tuning) {
  tuning.stores_stall_fmas = true;
  tuning.prefetches_for_transforms = true;
  tuning.prefers_several_streams = true;
  // A neighbour on the same core takes part of L2, so misses start early and grow slowly.
  Costs& costs = tuning.costs;
  costs.l3_bandwidth = 24;
  costs.memory_bandwidth = 6.2;
  costs.l2_miss_slope = 0.35;
  costs.l2_share = 0.42;
  costs.unhidden_share = 0.39;
  costs.input_wait = 0.27;
  costs.weight_wait = 0.17;
  costs.call = 91;
  costs.staging = 2.6;
  costs.packing = 6.6;
  costs.gemm_tile = 10;
  costs.weight_stall = 0.0115;
  costs.transform_call = 70;
  costs.transform_point = 0.42;
  costs.transform_wait = 1.1;
  costs.weight_point = 0.22;
  costs.resuming = 2.8;
  costs.inverse_call = 110;
  costs.adding_sums = 1.3;
  costs.from_l1 = 0.97;
}

void fit_to_zen_5(Tuning& tuning) {
  tuning.load_cycles = 0.55;
  tuning.prefetches_for_transforms = true;
  tuning.costs.l3_bandwidth = 24;
  tuning.costs.memory_bandwidth = 7;
  tuning.costs.l2_miss_slope = 0.61;
  tuning.costs.unhidden_share = 0.23;
}

// The constants that tools/fit prints for a new CPU go here.
Tuning detect_tuning(const Target& target) {
  Tuning tuning{.avoids_bf16 = is_intel()};
  const auto [l1, l2, l3] = os::cache_sizes();
  if (l1 > 0) tuning.l1_bytes = l1;
  if (l2 > 0) tuning.l2_bytes = l2;
  if (l3 > 0) tuning.l3_bytes = l3;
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
    tuning.load_cycles = 0.58 * tuning.vector_cycles;
    tuning.costs.l3_bandwidth = 32;
    tuning.costs.memory_bandwidth = 7;
    if (!can_run(Isa::avx512)) fit_to_zen_3(tuning);
  }
  if (is_zen_5()) fit_to_zen_5(tuning);
  return tuning;
}

Cpu detect_cpu() {
  const std::string_view cap = os::environment_variable("TILEFOLD_ISA");
  const Target target = Target::native(cap.empty() ? best_isa() : best_isa(parse_isa(cap)));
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
             has_feature(7, 0, kEdx, 22) && has_feature(7, 0, kEdx, 25) && os::supports_matrices();
  }
#endif
  return isa == Isa::interpreter;
}

Isa best_isa(Isa cap) { return can_run(cap) ? cap : best_isa(fallback_of(cap)); }

const Cpu& host_cpu() {
  const Cpu& cpu = made_once([] { return detect_cpu(); });
  if (!cpu.target.has_matrices || !were_matrices_refused()) return cpu;
  return made_once([&] { return without_matrices(cpu); });
}

}  // namespace tilefold::impl
