// A stage is a convolution as a pipeline sees it: its windows, its cost, and which other stages
// give and take its tensors.
#pragma once

#include <span>
#include <vector>

#include "network/planning/action.hpp"
#include "ops/conv/layer.hpp"

namespace tilefold::impl::network {

// Stages name each other by their distance, so that any neighbours can be taken as a pipeline.
struct Stage {
  Action action;  // With the whole tensors.
  std::array<Axis, kAxes> axes{};
  std::optional<conv::Tile> tile{};
  double cycles = 0;  // On one worker.
  double weight_bytes = 0;
  int64_t panels = 1;

  // How far back the stage lies that makes the input, and each operand. It is kHuge for none.
  int64_t input_from = kHuge;
  std::vector<int64_t> operands_from{};

  // How far ahead the last reader of its output lies. It is kHuge if a reader is no stage, or sees
  // that memory in another way.
  int64_t read_until = kHuge;

  const conv::Layer& layer() const { return static_cast<const conv::Layer&>(*action.operation); }

  // A part starts at a multiple of so many outputs, so that it has the tiles of the whole.
  int64_t granule(int axis) const {
    const int64_t outputs = tile ? tile->outputs[axis] : 1;
    return axes[axis].phases * (outputs > 1 ? outputs * axes[axis].dilation : 1);
  }

  // Gives the inputs that some outputs depend on, with the padding. The inputs of neighbouring
  // outputs leave no gap.
  Range inputs_of(int axis, Range outputs) const;
};

// Gives none unless the action is a convolution that can be computed in short parts.
std::optional<Stage> stage_of(const Action& action);

// Gives the outermost spatial axis that has more than one pixel, along which buffers roll.
int rolling_axis(std::span<const Stage> stages);

inline int64_t pixel_bytes(const View& view) { return view.shape()[1] * size_of(view.tensor.type); }

}  // namespace tilefold::impl::network
