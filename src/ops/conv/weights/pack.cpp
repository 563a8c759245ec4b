#include "ops/conv/weights/pack.hpp"

#include <algorithm>
#include <cstring>

#include "base/tensor.hpp"

namespace tilefold::impl::conv {

Packer::Packer(const WeightLayout& weights, const Panels& panels, int64_t depth, Way way,
               const std::optional<Target>& target)
    : weights_(weights),
      panels_(panels),
      depth_(depth),
      way_(way),
      output_step_(panels.group_outputs == 1 ? weights.group : weights.output) {
  for (int axis = kWidth; axis >= 0; even_taps_ *= weights.taps[axis--]) {
    if (even_taps_ == 1) tap_step_ = weights.strides.pixel[axis];
    if (weights.taps[axis] > 1 && weights.strides.pixel[axis] != tap_step_ * even_taps_) break;
  }
  if (weights.group != output_step_ * panels.group_outputs) even_outputs_ = panels.group_outputs;
  if (!target) return;
  copiers_.emplace(panels.run, panels.size, [&](int64_t outputs) {
    const Block block = block_of(outputs, depth);
    return Copier(*target, block.channels, block.from, block.to, block.pixels);
  });
}

Packer::Block Packer::block_of(int64_t outputs, int64_t inputs) const {
  struct Dimension {
    int64_t extent;
    int64_t caller;
    int64_t piece;
  };
  const int64_t width = panels_.width_of(outputs);
  Dimension channel{std::min(outputs, even_outputs_), output_step_, 1};
  Dimension pixel{inputs, weights_.strides.channel, width};
  Dimension row{even_taps_, tap_step_, (weights_.flipped ? -depth_ : depth_) * width};
  if (panels_.kind->has_inputs_in_lanes) {
    channel = {inputs, weights_.strides.channel, 1};
    pixel = {outputs, output_step_, depth_};
  }
  // The copier transposes if its pixels are contiguous.
  if (even_taps_ > 1 && tap_step_ == 1) std::swap(pixel, row);
  Block block{
      channel.extent,
      pixel.extent,
      row.extent,
      {pixel.caller, channel.caller, row.caller, weights_.strides.type},
      {pixel.piece, 1, row.piece, is_integer(weights_.strides.type) ? Type::s32 : Type::f32}};
  if (way_ == Way::unpack) std::swap(block.from, block.to);
  return block;
}

void Packer::copy_slowly(const Block& block, const void* from, void* to) {
  const auto view = [&](const void* data, const RunStrides& strides) {
    return Tensor{const_cast<void*>(data),
                  {3, {block.rows, block.pixels, block.channels}},
                  {strides.row, strides.pixel, strides.channel},
                  strides.type};
  };
  copy_elements(view(from, block.from), view(to, block.to));
}

void Packer::operator()(void* weights, const Panel& panel, Range inputs, Word* piece) const {
  const int64_t outputs = panel.outputs.size();
  const int64_t taps = volume(weights_.taps);
  const Block block = block_of(outputs, inputs.size());
  if (way_ == Way::pack && panel.width > outputs) {
    std::memset(piece, 0, piece_words(panel.width) * sizeof(Word));
  }
  for (int64_t done = 0; done < outputs; done += even_outputs_) {
    void* const first = weights_.filter(weights, panel.outputs.begin + done, panels_.group_outputs);
    for (int64_t tap = 0; tap < taps; tap += even_taps_) {
      void* from = weights_.strides.at(first, unravel(tap, weights_.taps), inputs.begin);
      void* to = piece + (weights_.flipped ? taps - 1 - tap : tap) * depth_ * panel.width + done;
      if (way_ == Way::unpack) std::swap(from, to);
      if (copiers_) {
        (*copiers_)[outputs](from, to, block.pixels, block.rows);
      } else {
        copy_slowly(block, from, to);
      }
    }
  }
}

WordPacker::WordPacker(const Panels& panels, int64_t taps, const Target& target)
    : by_outputs_(panels.run, panels.size, [&](int64_t outputs) {
        return generate_interleave(
            target, {panels.product, taps, panels.group_inputs, panels.in_word, panels.group_words,
                     panels.width_of(outputs), panels.word_row(panels.width_of(outputs))});
      }) {}

}  // namespace tilefold::impl::conv
