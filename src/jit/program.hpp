// A program is a recorded kernel. The builder writes it, and every back end reads it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/type.hpp"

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
  int_index,   // a + b * n
  int_load,    // [m]
  int_store,   // [m] = a
  int_local,   // the address of byte n of the kernel's own memory
  lowest_bit,  // the place of the lowest bit that is set in a, which is not 0
  mark_lanes,  // a in place of a, with bit n + i set if lane i of vector b is not equal to 0
  non_finite,  // not 0 if a lane of vector a is NaN or infinite

  // Control. These nest like brackets.
  loop,          // repeats up to its end while a is not 0
  end_loop,      // takes 1 from a
  end_bit_loop,  // clears the lowest bit that is set in a
  if_zero,       // runs up to its otherwise if a is 0, else from there to its end_if
  if_negative,   // likewise if a is below 0
  otherwise,     //
  end_if,        //

  // Memory. A prefetch never faults.
  load,         // the first n lanes = read_bits of n elements at [m]; the rest are 0
  load_value,   // likewise by read_value
  broadcast,    // the 32 bits at [m] in every lane
  store,        // write_bits of the first n lanes of a to [m]
  store_value,  // likewise by write_value, but with has_bf16, a denormal bf16 becomes 0
  prefetch_l1,  //
  prefetch_l2,  //

  // f32 lanes.
  copy,
  add,
  sub,
  mul,
  div,
  min,  // a < b ? a : b, so b if either is NaN
  max,  // a > b ? a : b, likewise, but of +0 and -0 it may give either
  sqrt,
  fma,           // a * b + c, rounded once
  fnma,          // c - a * b, likewise
  select_less,   // a < b ? c : d
  select_equal,  // a == b ? c : d
  shuffle,       // lane i is lane constants[n][i] of a followed by b
  permute,       // lane i is lane a[i] of b, modulo the lanes

  // c + a * b by a Product, in place of c.
  dot_bf16,         // two FMAs
  dot_bf16_to_odd,  // the products' sum and then its addition are each rounded to odd
  dot_s16,
  dot_u8s8,
  dot_s8s8,

  // In place of a, the greater of a and b in each element of the type, of which a lane may hold
  // several. In f32, a NaN if either is one, and either of two zeros.
  raise,
  raise_tagged,  // where b > a or b is NaN, b in place of a, and d in place of c
  add_if_same,   // a + d in place of a, where b and c have the same bits

  // 1 / sqrt(a) to Builder::estimate_bits, in bits that differ between CPUs.
  rsqrt_estimate,

  // Lanes as 32 bits.
  bit_and,
  bit_or,
  bit_xor,
  bit_add,
  bit_sub,
  bit_mul,
  to_float,      // from s32
  shift_left,    // by n
  shift_signed,  // right by n, filling with the sign
  shift_right,   // by n, filling with zeros

  // Matrix registers, which are named by x, y and z. Rows at [m] are n bytes apart.
  matrix_configure,  // must precede the others, unless a kernel with the same shape did it
  matrix_release,    // ends their use
  matrix_zero,       // x = 0
  matrix_load,       // x = [m]
  matrix_stream,     // likewise, of memory that is not worth room in L1
  matrix_store,      // [m] = x
  matrix_bf16,       // x += y z, by that Product
  matrix_u8s8,       //
};

constexpr bool ends_loop(Op op) { return op == Op::end_loop || op == Op::end_bit_loop; }
constexpr bool is_matrix_op(Op op) { return Op::matrix_configure <= op && op <= Op::matrix_u8s8; }

// The matrix registers have fixed roles. Their elements are 32-bit words.
struct MatrixShape {
  static constexpr int kSums = 0;     // Four of them, each rows x 16.
  static constexpr int kInputs = 4;   // Two, each rows x depth.
  static constexpr int kWeights = 6;  // Two, each depth x 16.
  static constexpr int kCount = 8;
  static constexpr int kMost = 16;  // The most rows, and the most depth.

  int rows = 0;
  int depth = 0;

  int rows_of(int matrix) const { return matrix < kWeights ? rows : depth; }
  int words_of(int matrix) const { return kInputs <= matrix && matrix < kWeights ? depth : kMost; }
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
  int id = kNoValue;  // The number of the value, or the index of the constant.
  int lane = -1;      // If not negative, this lane of the value stands in every lane.

  bool is_value() const { return kind == Kind::value; }
  bool is_lane() const { return lane >= 0; }
  bool operator==(const Source&) const = default;
};

struct Instruction {
  Op op{};
  int result = kNoValue;  // A new value, or an earlier one that is updated in place.
  std::array<Source, 4> sources{};
  int64_t immediate = 0;
  int base = kNoValue;  // The address is this integer, or the kernel's own memory, plus `offset`.
  int64_t offset = 0;
  Type type = Type::f32;  // The type of what it loads, stores or raises.
  std::array<uint8_t, 3> matrices{};
};

struct Program {
  static constexpr int kArguments = 0;  // The value that points to the kernel's arguments.

  std::vector<Instruction> instructions;
  std::vector<Lanes> constants;
  int values = 1;
  int64_t local_bytes = 0;
  MatrixShape matrix_shape;
};

}  // namespace tilefold::impl::jit
