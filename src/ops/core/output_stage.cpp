#include "ops/core/output_stage.hpp"

#include <algorithm>

namespace tilefold::impl {
namespace {

bool needs_staging(const Strides& tensor) {
  if (tensor.has_wide_blocks()) return false;
  return tensor.block > 1 || (tensor.channel != 1 && tensor.channel != 0);
}

}  // namespace

int64_t OutputStage::staged_tensors(const Destination& destination) {
  return std::ranges::count_if(destination.tensors, needs_staging);
}

OutputStage::OutputStage(const Destination& destination, const OutputBlocks& blocks,
                         const Target& target, ScratchLayout& layout)
    : post_ops_(destination.post_ops),
      blocks_(blocks),
      staged_(Strides::dense(blocks.extents, blocks.width)) {
  const bool reads_output = std::ranges::count(post_ops_, PostOpKind::sum, &PostOp::kind) > 0;
  const auto staging = [&](const Strides& from, const Strides& to) {
    return Staging(from, to, {blocks.channels}, blocks.extents[kWidth], target);
  };
  for (const Strides& tensor : destination.tensors) {
    const bool is_output = routes_.empty();
    Route& route = routes_.emplace_back(Route{tensor});
    if (!needs_staging(tensor) || (blocks.is_aligned && has_vector_blocks(tensor, target)))
      continue;
    route.slot = layout.add<std::byte>(capped_product(volume(blocks.extents), blocks.width) *
                                       size_of(tensor.type));
    const Strides caller = tensor.of_every(blocks.every);
    const Strides staged = Strides::dense(blocks.extents, blocks.width, tensor.type);
    if (!is_output || reads_output) route.fetch = staging(caller, staged);
    if (is_output) deliver_ = staging(staged, caller);
  }
}

bool OutputStage::stages() const {
  return std::ranges::any_of(routes_, [](const Route& route) { return route.slot.has_value(); });
}

Epilogue OutputStage::epilogue(int row_axis) const {
  Epilogue epilogue{post_ops_, {}, blocks_.integer_sums};
  for (const Route& route : routes_) {
    const Strides strides = (route.slot ? staged_ : route.caller.of_every(blocks_.every))
                                .of_every(blocks_.kernel_steps);
    epilogue.tensors.push_back({strides.pixel[row_axis], strides.pixel[kWidth],
                                strides.has_wide_blocks() ? 1 : strides.channel / strides.block,
                                route.caller.type, strides.pixel[kDepth]});
  }
  return epilogue;
}

void OutputStage::locate(const OutputBlock& block, const Point& pixel,
                         TensorPointers& pointers) const {
  for (size_t i = 0; i < routes_.size(); ++i) {
    const Route& route = routes_[i];
    if (!route.slot) {
      pointers[i] = in_caller(i, block, pixel);
      continue;
    }
    int64_t offset = 0;
    for (int axis = 0; axis < kAxes; ++axis) {
      offset +=
          quotient(pixel[axis] - block.box[axis].begin, blocks_.every[axis]) * staged_.pixel[axis];
    }
    pointers[i] = route.slot->in(block.scratch) + offset * size_of(route.caller.type);
  }
}

void OutputStage::open(const OutputBlock& block) const {
  for (size_t i = 0; i < routes_.size(); ++i) {
    const Route& route = routes_[i];
    if (!route.slot || !route.fetch) continue;
    route.fetch->copy(in_caller(i, block, corner_of(block.box)), route.slot->in(block.scratch),
                      extents_of(block.box), block.channels);
  }
}

void OutputStage::close(const OutputBlock& block) const {
  const Route& route = routes_[0];
  if (!route.slot) return;
  deliver_.copy(route.slot->in(block.scratch), in_caller(0, block, corner_of(block.box)),
                extents_of(block.box), block.channels);
}

}  // namespace tilefold::impl
