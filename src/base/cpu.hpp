#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilefold::impl {

// In rising order of preference. From avx512 on, each includes those before it.
enum class Isa { interpreter, avx2, avx2_vnni, avx512, avx512_vnni, avx512_bf16, amx };

const char* isa_name(Isa isa);
Isa parse_isa(std::string_view name);

// What kernels are generated for.
struct Target {
  Isa isa = Isa::interpreter;
  int lanes = 8;
  int registers = 16;

  // Every target has Product::f32 and Product::s16.
  bool has_u8s8 = false;
  bool has_bf16 = false;
  bool has_matrices = false;  // For those two.
  bool matrices_need_permission = false;

  // Intel's vectors take twice as long for a Product::bf16 as for its two FMAs.
  bool avoids_bf16 = false;
  bool multiplies_bf16() const { return has_matrices || (has_bf16 && !avoids_bf16); }

  // On Ice Lake, a GEMM tile that reads a vector of weights again for each pixel is a fifth slower
  // than one with a pixel less, which has a register for each.
  bool avoids_rereading = false;

  // Zen 4 works on 512 bits in two halves.
  int vector_cycles = 1;
  double cycles_for(double floats) const { return floats / lanes * vector_cycles; }

  static Target native(Isa isa) {
    const bool wide = isa >= Isa::avx512;
    return {isa,
            wide ? 16 : 8,
            wide ? 32 : 16,
            isa == Isa::avx2_vnni || isa >= Isa::avx512_vnni,
            isa >= Isa::avx512_bf16,
            isa == Isa::amx,
            isa == Isa::amx};
  }

  // The same kernels, run by the interpreter.
  Target interpreted() const {
    Target target = *this;
    target.isa = Isa::interpreter;
    target.matrices_need_permission = false;
    return target;
  }
};

// All that planning knows of a machine. Plain data, so that tests can plan for any.
struct Cpu {
  Target target;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 8 << 20;
  double l3_share = 1.0 / 6;  // Other cores take the rest.

  // What one core can stream, in bytes a cycle.
  double l3_bandwidth = 7;
  double memory_bandwidth = 4.7;
};

bool can_run(Isa isa);
Isa best_isa(Isa cap = Isa::amx);
std::string cpu_name();

// Takes the caches of the first CPU that this thread may run on. `cpus` is their folder in sysfs.
void read_caches(Cpu& cpu, const std::string& cpus);

// This machine, capped by TILEFOLD_ISA, which is read once, and by a refusal of AMX.
const Cpu& host_cpu();

}  // namespace tilefold::impl
