#include "ops/conv/winograd/lookahead.hpp"

#include "base/memory.hpp"

namespace tilefold::impl::conv {

bool Lookahead::applies(const Problem& problem, const Tuning& tuning) {
  const auto is_plain = [](const Axis& axis) {
    return axis.phases == 1 && axis.dilation == 1 && axis.stride <= axis.taps;
  };
  return tuning.prefetches_for_transforms && problem.groups == 1 &&
         std::ranges::all_of(problem.axes, is_plain);
}

Lookahead::Lookahead(const Problem& problem, const Tile& tile, const Tuning& tuning)
    : outputs_(tile.outputs), tiling_(problem, tile) {
  if (!applies(problem, tuning)) return;
  const int64_t near_bytes = std::min<int64_t>(4 * tuning.l2_bytes, 2 << 20);
  const auto add = [&](const Swept& tensor, int64_t channels) {
    const int64_t pitch = tensor.strides.pixel[kWidth];
    const int64_t bytes = capped_product(volume(tensor.extents), channels * kFloatBytes);
    if (tensor.strides.has_contiguous_channels() && channels <= pitch && pitch <= 2 * channels &&
        bytes > near_bytes) {
      tensors_.push_back(tensor);
    }
  };
  for (size_t i = 0; i < problem.tensors.size(); ++i) {
    add({i, problem.tensors[i], problem.along_axes(&Axis::output)}, problem.output_channels());
  }
  // A tile shares the inputs before these with its neighbours, which have read them.
  Swept input{
      {}, problem.input, problem.along_axes(&Axis::input), problem.along_axes(&Axis::stride)};
  for (int i = 0; i < kAxes; ++i) {
    input.shift[i] = problem.axes[i].source(-1, problem.axes[i].taps - 1) + 1;
  }
  add(input, problem.input_channels());
  plan_bytes_made() += bytes_of(tensors_);
}

// A GEMM that ends a row leaves some of its steps unused, so there is a margin.
int64_t Lookahead::bytes_for(int64_t tiles) const {
  int64_t bytes = 0;
  for (const Swept& tensor : tensors_) {
    bytes += capped_product(volume(outputs_) * volume(tensor.stride), tensor.pixel_bytes());
  }
  return capped_product(tiles, bytes * 5 / 2);
}

Box Lookahead::box_of(const Swept& tensor, const TileRun& run) const {
  Box box;
  for (int i = 0; i < kAxes; ++i) {
    const auto pixel = [&](int64_t position) {
      return std::clamp<int64_t>(position * tensor.stride[i] + tensor.shift[i], 0,
                                 tensor.extents[i]);
    };
    const int64_t outputs = outputs_[i] * (i == kWidth ? run.tiles : 1);
    box[i] = {pixel(run.first[i]), pixel(run.first[i] + outputs)};
  }
  return box;
}

Prefetch Lookahead::Walk::take(int64_t steps, int64_t pace) {
  if (row_.empty() && !next_row()) return {this};
  const Prefetch part{row_.data(), pace};
  row_ = row_.subspan(std::min<size_t>(steps * pace, row_.size()));
  return part;
}

bool Lookahead::Walk::next_row() {
  if (lookahead_ == nullptr) return false;
  const std::vector<Swept>& tensors = lookahead_->tensors_;
  while (rows_.size() == 0) {
    while (tiles_.size() == 0) {
      if (++tensor_ == std::ssize(tensors)) {
        lookahead_ = nullptr;
        return false;
      }
      tiles_ = tensors[tensor_].index ? outputs_ : inputs_;
    }
    const TileRun run = lookahead_->tiling_.first_run(tiles_);
    tiles_.begin += run.tiles;
    box_ = lookahead_->box_of(tensors[tensor_], run);
    rows_ = {0, box_[kWidth].size() > 0 ? box_[kDepth].size() * box_[kHeight].size() : 0};
  }
  const Swept& tensor = tensors[tensor_];
  const int64_t sheet = quotient(rows_.begin, box_[kHeight].size());
  Point pixel = corner_of(box_);
  pixel[kDepth] += sheet;
  pixel[kHeight] += rows_.begin++ - sheet * box_[kHeight].size();
  const void* const data = tensor.index ? pointers_->tensors[*tensor.index] : pointers_->input;
  row_ = {static_cast<const std::byte*>(tensor.strides.at(data, pixel)),
          static_cast<size_t>(box_[kWidth].size() * tensor.pixel_bytes())};
  return true;
}

}  // namespace tilefold::impl::conv
