#include "cli/ops/core/problem.hpp"

#include "cli/text.hpp"

namespace tilefold::cli {

std::string Problem::text() const { return join(words); }

Problem Problem::in_f32() const {
  Problem twin = *this;
  for (Format* format : {&twin.input, &twin.weights, &twin.bias, &twin.output}) {
    format->type = TILEFOLD_F32;
  }
  for (Format& operand : twin.operands) operand.type = TILEFOLD_F32;
  for (Format& other : twin.more_inputs) other.type = TILEFOLD_F32;
  for (PostOpSpec& op : twin.post_ops) op.type = TILEFOLD_F32;
  for (Problem& layer : twin.layers) layer = layer.in_f32();
  twin.scales = twin.zero_points = {};
  return twin;
}

void Problem::use_training_conv() {
  if (!holds_weights() || !post_ops.empty() || is_int8() || !bias.is_float()) return;
  training = true;
  words.insert(words.begin(), "--training");
}

}  // namespace tilefold::cli
