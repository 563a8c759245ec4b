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
  integers,  // Every sum is exact in f32, in any order.
  reals,     // Sums have a root mean square of about 1.
};

/// What belongs to a layer. In a weight gradient, the weights and the bias are its results.
struct Parameters {
  Parameters(const Problem& problem, Values values, Memory memory);

  Array weights;  // These two have no data if the problem lacks them.
  Array bias;
  std::vector<Array> operands;  // One for each post-op; no data unless it is held.
  PerTensor<Quantizer> quantizers;
};

struct Result {
  std::string_view name;
  Array array;
};

/// All that a call reads and writes. A gradient takes the place of its tensor.
struct Data {
  Data(const Problem& problem, Values values, Memory memory)
      : Data(problem, values, memory, Parameters(problem, values, memory)) {}
  Data(const Problem& problem, Values values, Memory memory, Parameters drawn);

  Activations activations() const { return {input.data(), output.data(), saved_input.data()}; }

  Parameters parameters;  // With the operands of calls too.
  Array input;
  Array output;
  Array saved_input;  // No data unless the problem saves its input.
  Array old_output;   // What a `sum` post-op finds in the output. No data if there is none.

  std::vector<Array> sources;  // Those of the above that a call may only read.
  std::vector<Result> results;
};

/// LRN's inputs lie within this of 0: far enough out that the window outweighs k.
float lrn_input_limit(const LrnReference& lrn);

}  // namespace tilefold::cli
