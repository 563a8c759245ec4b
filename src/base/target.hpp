// A target says what a CPU can do, and so which kernels can be generated for it. Instruction sets
// have no order: code asks a target for the feature that it needs.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilefold::impl {

// The back ends, by the names that TILEFOLD_ISA takes.
enum class Isa { interpreter, avx2, avx2_vnni, avx512, avx512_vnni, avx512_bf16, amx };

const char* isa_name(Isa isa);
Isa parse_isa(std::string_view name);

// Gives the back end to try next on a CPU that cannot run this one. The last is the interpreter.
Isa fallback_of(Isa isa);

struct Target {
  static Target native(Isa isa);

  // Gives a target for the same kernels, which the interpreter runs.
  Target interpreted() const;

  // Gives a target with this many lanes that the same CPU can run. If there is none, or this
  // target's vectors are no longer, it gives this one.
  Target narrowed_to(int64_t fewer_lanes) const;

  Target without_matrices() const;

  Isa isa = Isa::interpreter;
  int lanes = 8;  // The 32-bit words in a vector.
  int registers = 16;

  // The relative error of an estimated root is under 2 to the minus this.
  int estimate_bits = 11;

  // Every target has f32 and s16 products, and u8s8 whose pairs fit 16 bits. These are the rest.
  bool has_u8s8 = false;
  bool has_bf16 = false;

  // Matrix registers multiply both of those, but the system may have to allow their use.
  bool has_matrices = false;
  bool matrices_need_permission = false;
};

}  // namespace tilefold::impl
