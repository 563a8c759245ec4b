// A recorded kernel: what the builder writes and every back end reads.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace tilefold::impl::jit {

constexpr int kMaxLanes = 16;
using Lanes = std::array<uint32_t, kMaxLanes>;

// Below, a to d are the sources, n is the immediate and [m] is the memory at the address.
enum class Op : uint8_t {
  // 64-bit integers, which also serve as pointers.
  int_set,     // n
  int_offset,  // a + n
  int_add,     // a + b
  int_scale,   // a * n
  int_load,    // [m]
  int_store,   // [m] = a
  int_local,   // the address of byte n of the kernel's own memory
  non_finite,  // not 0 if a lane of vector a is NaN or infinite

  // Control. These nest like brackets.
  loop,       // repeats up to its end_loop a times, counting a down
  end_loop,   //
  if_zero,    // runs up to its otherwise if a is 0, else from there to its end_if
  otherwise,  //
  end_if,     //

  // Memory. A prefetch never faults.
  load,         // the first n lanes of [m]; the rest are 0
  broadcast,    // [m] in every lane
  store,        // the first n lanes of [m] = those of a
  prefetch_l1,  //
  prefetch_l2,  //

  // f32 lanes.
  copy,
  add,
  sub,
  mul,
  div,
  min,  // a < b ? a : b, so b if either is NaN
  max,  // a > b ? a : b, likewise
  sqrt,
  fma,           // a * b + c, rounded once
  fnma,          // c - a * b, likewise
  select_less,   // a < b ? c : d
  select_equal,  // a == b ? c : d
  shuffle,       // lane i is lane constants[n][i] of a followed by b

  // 1 / sqrt(a) to Builder::estimate_bits, in bits that differ between CPUs.
  rsqrt_estimate,

  // Lanes as 32 bits.
  bit_and,
  bit_or,
  bit_xor,
  bit_add,
  shift_left,   // by n
  shift_right,  // by n, filling with zeros
};

constexpr int kNoValue = -1;

struct Source {
  enum class Kind : uint8_t {
    none,
    value,
    constant,
    memory,     // A whole vector at the instruction's address.
    broadcast,  // One float there, in every lane.
  };
  Kind kind = Kind::none;
  int id = kNoValue;  // Of the value, or the index of the constant.

  bool is_value() const { return kind == Kind::value; }
  bool operator==(const Source&) const = default;
};

struct Instruction {
  Op op{};
  int result = kNoValue;  // A new value, or an earlier one that is updated in place.
  std::array<Source, 4> sources{};
  int64_t immediate = 0;
  int base = kNoValue;  // The address is this integer plus `offset` bytes.
  int64_t offset = 0;
};

struct Program {
  static constexpr int kArguments = 0;  // The value that points to the kernel's arguments.

  std::vector<Instruction> instructions;
  std::vector<Lanes> constants;
  int values = 1;
  int64_t local_bytes = 0;
};

}  // namespace tilefold::impl::jit
