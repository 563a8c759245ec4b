// What a kind of kernel is told of a direct scheme, to estimate it and to generate its code.
#pragma once

#include "ops/conv/direct/tap_table.hpp"

namespace tilefold::impl::conv {

struct DirectSetup {
  const Problem& problem;
  const Panels& panels;
  const DirectScheme& scheme;
  const InputLayout& input;
  const Cpu& cpu;

  // Gives a measure, from 0 to 0.6, of how far the pixels of a register tile overfill a set of L1.
  double crowding() const;

  // Gives the share of time that is added because vectors of input lie across two cache lines.
  double straddling() const;
};

// The kernels for one size of panel and one form of row.
struct RowSetup : DirectSetup {
  const TapTable& table;
  int64_t channels;
  int64_t columns;
  TapRow taps;
};

// Addresses this far apart share a set of L1.
constexpr int64_t kWayBytes = 4096;

// Gives the words from the weights of one tap in a row to those of the next.
int64_t weight_tap_stride(const Problem& problem, const Panels& panels, int64_t channels);

}  // namespace tilefold::impl::conv
