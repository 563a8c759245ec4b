#include "ops/conv/input_copy.hpp"

namespace tilefold::impl::conv {
namespace {

Epilogue::Access access_of(const Strides& tensor) {
  return {tensor.pixel[kHeight], tensor.pixel[kWidth], tensor.channel, tensor.type};
}

}  // namespace

InputCopy::InputCopy(const Strides& input, const Prologue& prologue, const InputBoxes& boxes,
                     std::initializer_list<ChannelCut> cuts, const Target& target)
    : input_(input), prologue_(prologue), boxes_(boxes) {
  const Strides from = input.of_every(boxes.steps);
  if (prologue.empty() || !input.has_contiguous_channels()) {
    staging_.emplace(from, boxes.to, cuts, boxes.usual_columns, target, boxes.conversion);
  }
  if (prologue.empty()) return;
  Epilogue chain{prologue.post_ops, {access_of(boxes.to)}};
  for (const Strides& operand : prologue.operands) {
    chain.tensors.push_back(access_of(operand.of_every(boxes.steps)));
  }
  for (const ChannelCut& cut : cuts) {
    by_channels_.cover(cut.total, cut.size, [&](int64_t channels) {
      return staging_ ? MapKernel(target, channels, access_of(boxes.to), chain)
                      : MapKernel(target, channels, access_of(from), chain, boxes.prefetched);
    });
  }
}

void InputCopy::operator()(const InputData& input, const Point& first, const Point& extents,
                           Range channels, void* to, const int32_t* offsets) const {
  if (staging_) {
    staging_->copy(input_.at(input.values, first, channels.begin), to, extents, channels, offsets);
  }
  if (prologue_.empty()) return;
  // A map flushes denormals, whether or not the convolution after it does.
  std::optional<KernelFloatMode> mode;
  if (input.denormals == Denormals::kept) mode.emplace();
  apply_prologue(input, first, extents, channels, to);
}

void InputCopy::apply_prologue(const InputData& input, const Point& first, const Point& extents,
                               Range channels, void* to) const {
  const MapKernel& kernel = by_channels_[channels.size()];
  TensorPointers tensors;
  const Box sheets{{{0, extents[kBatch]}, {0, extents[kDepth]}, {0, 1}}};
  for_each_row(sheets, kEveryRow, [&](const Point& sheet) {
    Point pixel;
    for (int i = 0; i < kAxes; ++i) pixel[i] = first[i] + sheet[i] * boxes_.steps[i];
    tensors[0] = boxes_.to.at(to, sheet);
    for (size_t i = 0; i < prologue_.operands.size(); ++i) {
      tensors[i + 1] = prologue_.operands[i].at(input.operands[i].data, pixel, channels.begin);
    }
    kernel(staging_ ? tensors[0] : input_.at(input.values, pixel, channels.begin), tensors.data(),
           extents[kWidth], extents[kHeight]);
  });
}

}  // namespace tilefold::impl::conv
