// These kernels each do one stage of LRN over rows of adjacent values. Every stage starts from s,
// the sum of a few taps. A tap is an array that a table points to, so a window may run in any
// direction. formula.hpp defines the other letters.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "jit/kernel.hpp"
#include "ops/lrn/kernels/formula.hpp"

namespace tilefold::impl {

constexpr int kMaxLrnTaps = 16;

enum class LrnStage {
  sum,       // to = s
  output,    // to = x w^-beta
  terms,     // to = g w^-beta, and terms = x g w^(-beta - 1)
  gradient,  // to = g - 2 scale beta x s, where g and the taps come from the stage above
};

struct LrnRowArguments {
  const void* const* taps = nullptr;
  int64_t tap_bytes = 0;  // Added to each tap.
  const void* x = nullptr;
  const void* g = nullptr;
  void* to = nullptr;
  void* terms = nullptr;
  int64_t rows = 1;  // At least 1.
  std::array<const void*, 3> prefetched{};
};

// What is fixed when a kernel is generated. Distances are in elements.
struct LrnRowSpec {
  struct RowStrides {
    int64_t taps = 0;
    int64_t x = 0;
    int64_t g = 0;
    int64_t to = 0;
    int64_t terms = 0;
  };

  struct Types {
    Type taps = Type::f32;
    Type x = Type::f32;
    Type g = Type::f32;
    Type to = Type::f32;
  };

  // The kernel prefetches, in step with its work, the rows that lie `distance` past the argument
  // prefetched[pointer].
  struct Prefetch {
    int pointer = 0;
    Type type = Type::f32;
    int64_t distance = 0;
    int64_t row_stride = 0;
  };

  LrnStage stage{};
  LrnFormula formula{};
  int taps = 1;
  bool squares = false;  // s sums the taps' squares.
  int64_t length = 0;
  RowStrides row_strides{};
  Types types{};
  std::vector<Prefetch> prefetches{};
};

using LrnRowKernel = jit::Kernel<LrnRowArguments>;

LrnRowKernel generate_lrn_rows(const Target& target, const LrnRowSpec& spec);

}  // namespace tilefold::impl
