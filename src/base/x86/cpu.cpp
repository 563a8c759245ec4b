// Finds what an x86 CPU can run, and how fast.
#include "base/cpu.hpp"

#include <xbyak/xbyak_util.h>

#include <algorithm>
#include <array>

#include "base/os.hpp"

namespace tilefold::impl {
namespace {

enum CpuidRegister { kEax, kEbx, kEcx, kEdx };

uint32_t cpuid(uint32_t leaf, uint32_t subleaf, CpuidRegister index) {
  std::array<uint32_t, 4> words{};
  Xbyak::util::Cpu::getCpuidEx(0, 0, words.data());
  if (leaf > words[kEax]) return 0;
  Xbyak::util::Cpu::getCpuidEx(leaf, subleaf, words.data());
  return words[index];
}

bool has_all(uint32_t word, std::initializer_list<int> bits) {
  return std::ranges::all_of(bits, [=](int bit) { return (word >> bit & 1) != 0; });
}

// Whether the operating system saves these parts of a thread's state.
bool is_saved(std::initializer_list<int> parts) {
  return has_all(static_cast<uint32_t>(Xbyak::util::Cpu::getXfeature()), parts);
}

bool is_intel() { return cpuid(0, 0, kEbx) == 0x756e6547; }  // "Genu"

// Gives 0 for any other maker's CPU.
uint32_t amd_family() {
  return cpuid(0, 0, kEbx) == 0x68747541 ? 0xf + (cpuid(1, 0, kEax) >> 20 & 0xff) : 0;  // "Auth"
}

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

}  // namespace

bool can_run(Isa isa) {
  switch (isa) {
    case Isa::avx2:  // With FMA, XGETBV and F16C.
      return has_all(cpuid(1, 0, kEcx), {12, 27, 29}) && has_all(cpuid(7, 0, kEbx), {5}) &&
             is_saved({1, 2});
    case Isa::avx2_vnni: return can_run(Isa::avx2) && has_all(cpuid(7, 1, kEax), {4});
    case Isa::avx512:  // F, DQ, BW and VL.
      return can_run(Isa::avx2) && has_all(cpuid(7, 0, kEbx), {16, 17, 30, 31}) &&
             is_saved({5, 6, 7});
    case Isa::avx512_vnni: return can_run(Isa::avx512) && has_all(cpuid(7, 0, kEcx), {11});
    case Isa::avx512_bf16: return can_run(Isa::avx512_vnni) && has_all(cpuid(7, 1, kEax), {5});
    case Isa::amx:  // Its tiles, with bf16 and with int8.
      return can_run(Isa::avx512_bf16) && has_all(cpuid(7, 0, kEdx), {22, 24, 25}) &&
             os::supports_matrices();
    default: return isa == Isa::interpreter;
  }
}

// The constants that tools/fit prints for a new CPU go here.
void fit_to_this_cpu(Tuning& tuning, const Target& target) {
  tuning.avoids_bf16 = is_intel();
  // Intel's server CPUs reach their L3 over a mesh, at little more than the speed of memory.
  const bool is_intel_server = is_intel() && can_run(Isa::avx512);
  if (can_run(Isa::avx2) && !is_intel_server) tuning.costs.l3_bandwidth = 16;
  // Skylake to Ice Lake have two ports for loads, and only 1.5 MiB of L3 for each core.
  if (is_intel_server && !can_run(Isa::avx2_vnni)) {
    tuning.avoids_rereading = target.lanes == 16;
    tuning.costs.l3_share = 1.0 / 12;
  }
  if (amd_family() == 0x19) {  // Zen 3 and 4.
    tuning.vector_cycles = target.lanes / 8;
    tuning.load_cycles = 0.58 * tuning.vector_cycles;
    tuning.costs.l3_bandwidth = 32;
    tuning.costs.memory_bandwidth = 7;
    if (!can_run(Isa::avx512)) fit_to_zen_3(tuning);
  }
  if (amd_family() == 0x1a) fit_to_zen_5(tuning);
}

}  // namespace tilefold::impl
