// Times implementations against each other on a noisy machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cli/ops/core/array.hpp"

namespace tilefold::cli {

/// A layer that is ready to run, on activations that it does not own.
struct Step {
  std::string plan;
  size_t input_bytes = 0;
  size_t output_bytes = 0;
  std::function<void(std::byte* input, std::byte* output)> run;
  double zeros = 0;  // The share of the input's 32-bit words that should be 0.
};

/// One implementation's steps, in the order in which they run. An empty side takes no turn.
using Side = std::vector<Step>;

struct Buffers {
  Array input;
  Array output;
};

/// Gives activations that are large enough for every step, with ordinary numbers in the input.
Buffers buffers_for(const std::vector<Side>& sides);

struct Budget {
  double ms = 0;       // The time for each side.
  int64_t passes = 0;  // If not 0, exactly so many timed passes, however long they take.
};

/// The milliseconds of every timed run of a step.
using Samples = std::vector<double>;

/// Returns samples[side][step]. The sides take turns over several rounds, so that a slow spell of
/// the machine falls on all of them, and each turn starts with a warm-up. All steps share one
/// input and one output buffer, as a network reuses its memory.
std::vector<std::vector<Samples>> time_sides(const std::vector<Side>& sides, Budget budget,
                                             const std::function<void(size_t, size_t)>& on_round);

double median(Samples samples);

}  // namespace tilefold::cli
