// The tensors of a problem, filled with values that suit its check.
#pragma once

#include <cstdint>
#include <vector>

#include "cli/array.hpp"
#include "cli/problem.hpp"
#include "cli/reference.hpp"

namespace tilefold::cli {

enum class Values : uint8_t {
  integers,  // Every sum is exact in f32, in any order.
  reals,     // Sums have a root mean square of about 1.
};

/// Whether a post-op's operand is copied into the layer, as a network's scales would be, rather
/// than passed with each call, as a residual would be.
bool operand_is_held(const PostOpSpec& op);

/// What a layer is made from.
struct Parameters {
  Parameters(const Problem& problem, Values values, Memory memory);

  Array weights;
  Array bias;                   // No data if the problem has none.
  std::vector<Array> operands;  // One for each post-op; no data unless it is held.
};

/// All that a call reads and writes.
struct ConvData {
  ConvData(const Problem& problem, Values values, Memory memory);

  ConvReference reference(const Problem& problem) const;

  Parameters parameters;  // With the operands of calls too.
  Array input;
  Array output;
  Array old_output;  // What a `sum` post-op finds in the output. No data if there is none.
};

}  // namespace tilefold::cli
