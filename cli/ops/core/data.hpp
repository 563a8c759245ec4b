// The tensors of a problem, filled with values that suit its check.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "cli/bench/activations.hpp"
#include "cli/ops/core/array.hpp"
#include "cli/ops/core/problem.hpp"

namespace tilefold::cli {

enum class Values : uint8_t {
  integers,    // Every sum is exact in f32, in any order.
  reals,       // Sums have a root mean square of about 1.
  hard_reals,  // Likewise, except that a node's input has the values that are hardest for it.
};

/// Small integers, or reals from -1 to 1, times a scale. None is zero, so any may divide.
Array::Draw nonzero_values(Values values, float scale = 1);

/// Multiples of `unit` within `limit` of 0. An integer type has the unit 1, and may end sooner.
Array::Draw uniform_values(int32_t type, double limit, double unit = 1);

/// The tensors that belong to a layer. In a weight gradient, the weights and the bias are its
/// results.
struct Parameters {
  Parameters(const Problem& problem, Values values, Memory memory);

  Array weights;  // These two have no data if the problem lacks them.
  Array bias;
  std::vector<Array> operands;  // One for each post-op; no data unless it is held.
  PerTensor<Quantizer> quantizers;
  std::vector<Array> more_inputs;  // These two are a node's.
  std::vector<Array> constants;
  std::vector<Array> more_results;
  std::vector<Parameters> layers;  // For each of the problem's, with all their operands.
};

struct Result {
  std::string_view name;
  Array array;
};

/// All that a call reads and writes. In a backward pass, a gradient takes the place of its tensor.
struct Data {
  Data(const Problem& problem, Values kind, Memory memory)
      : Data(problem, kind, memory, Parameters(problem, kind, memory)) {}
  Data(const Problem& problem, Values kind, Memory memory, Parameters drawn);

  Activations activations() const { return {input.data(), output.data(), saved_input.data()}; }

  Values values;
  Parameters parameters;  // Here they include the operands that come with a call.
  Array input;
  Array output;
  Array saved_input;  // It has data only if the problem saves its input.
  Array old_output;   // What a `sum` post-op finds in the output, if there is one.

  std::vector<Array> sources;  // Those of the above that a call may only read.
  std::vector<Result> results;
};

}  // namespace tilefold::cli
