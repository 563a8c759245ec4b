// A target says what a CPU can do, and so which kernels can be generated for it. Instruction sets
// have no order: code asks a target for the feature that it needs.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/type.hpp"

namespace tilefold::impl {

// The back ends, by the names that TILEFOLD_ISA takes.
enum class Isa {
  interpreter,
  avx2,
  avx2_vnni,
  avx512,
  avx512_vnni,
  avx512_bf16,
  amx,
  neon,
  neon_dot,
  neon_i8mm,
  neon_bf16,
};

constexpr bool is_neon(Isa isa) { return isa >= Isa::neon; }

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

  // Gives the product by which exact int8 is fastest.
  Product int8_product() const {
    return has_u8s8 ? Product::u8s8 : has_s8s8 ? Product::s8s8 : Product::s16;
  }

  // Gives how many instructions it takes to add a product to a sum.
  int instructions_for(Product product) const {
    const bool is_single =
        has_bytes(product) ? has_u8s8 || has_s8s8 : has_u8s8 && !multiplies_lanes;
    return !is_integer(product) || is_single ? 1 : 2;
  }

  // Gives how many vectors wide a GEMM's tile can be, and still have six rows or so.
  int tile_vectors() const { return (registers + reserved_registers) / 8; }

  Isa isa = Isa::interpreter;
  int lanes = 8;  // The 32-bit words in a vector.
  int registers = 16;

  // The relative error of an estimated root is under 2 to the minus this.
  int estimate_bits = 11;

  // Every target has f32 and s16 products. These are the rest.
  bool has_u8s8 = false;
  bool has_bf16 = false;

  // Matrix registers multiply both of those, but the system may have to allow their use.
  bool has_matrices = false;
  bool matrices_need_permission = false;

  bool has_s8s8 = false;
  bool has_short_u8s8 = true;  // It has u8s8 at least where each pair's sum fits 16 bits.
  bool rounds_bf16_to_odd = false;

  // A product can take one lane of a register as a factor, but nothing from memory. So the back end
  // has some more registers, for the constants and the `operand`s of one instruction.
  bool multiplies_lanes = false;
  int reserved_registers = 0;
};

}  // namespace tilefold::impl
