#include "ops/resize/plan.hpp"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "ops/core/by_size.hpp"
#include "ops/core/strides.hpp"
#include "ops/resize/kernels.hpp"
#include "ops/resize/ruler.hpp"

namespace tilefold::impl::resize {
namespace {

constexpr int64_t kRowElements = 8 << 10;  // A row in scratch has no more.
constexpr int64_t kTaskElements = 64 << 10;

int workers_for(const Call& call) {
  return static_cast<int>(std::clamp<int64_t>(call.output.shape.elements() / kTaskElements, 1,
                                              call.resources.executor.workers));
}

// A transposition wants long runs of pixels, so it leaves less room for channels.
int64_t channel_block(int64_t channels, bool is_staged) {
  const int64_t even = even_block(channels, is_staged ? 32 : 512);
  return std::min(channels, round_up(even, kLineFloats));
}

Point task_box(const Point& extents, int64_t channels, int64_t row_pixels) {
  Point box;
  int64_t room = kTaskElements / channels;
  for (int axis = kWidth; axis >= 0; --axis) {
    box[axis] = even_block(extents[axis], axis == kWidth ? row_pixels : room);
    room /= box[axis];
  }
  return box;
}

class ResizePlan final : public Plan {
 public:
  ResizePlan(const Settings& settings, const Call& call, const Target& target)
      : Plan(workers_for(call)),
        input_(strides_of(call.input)),
        output_(strides_of(call.output)),
        is_linear_(settings.mode == Mode::linear),
        blended_rows_(is_linear_ ? 1 << (call.input.shape.rank - 3) : 1),
        channels_(call.input.shape[1]),
        block_(channel_block(channels_, stages_input() || stages_output())),
        row_pixels_(std::min<int64_t>(kRowElements / block_, 1024)),
        boxes_(pixels_of(call.output.shape),
               task_box(pixels_of(call.output.shape), block_, row_pixels_)) {
    const int rank = call.input.shape.rank;
    for (int axis = 2; axis < rank; ++axis) {
      rulers_[problem_axis(rank, axis)] =
          Ruler(settings, call.input.shape, call.output.shape, axis - 2);
    }
    const auto add_row = [&](bool is_needed) {
      return scratch_.each.add<float>(is_needed ? row_pixels_ * block_ : 0);
    };
    sources_ = scratch_.each.add<Sources>(row_pixels_);
    for (int i = 0; i < blended_rows_; ++i) staged_inputs_[i] = add_row(stages_input());
    blended_ = add_row(blended_rows_ > 1);
    staged_output_ = add_row(stages_output());
    kernels_.cover(channels_, block_, [&](int64_t count) { return generate(target, count); });
  }

  Explanation explain() const override {
    return {{concat(is_linear_ ? "linear" : "nearest",
                    stages_input() || stages_output() ? " staged" : ""),
             concat(block_, " channels at a time")},
            "A resize has no rival plans."};
  }

 private:
  // The steps of a row, for some number of channels.
  struct Kernels {
    std::optional<Copier> gather;
    std::optional<Blend> blend;
    Stretcher stretch;
    std::optional<Copier> scatter;
  };

  // Some neighbouring outputs of a row, and the inputs that they need.
  struct Piece {
    Range outputs;
    Range inputs;
    const Sources* sources;
  };

  bool stages_input() const { return !input_.has_contiguous_channels(); }
  bool stages_output() const { return !output_.has_contiguous_channels(); }

  Kernels generate(const Target& target, int64_t channels) const {
    Kernels kernels;
    RowLayout from{input_.pixel[kWidth], input_.type};
    RowLayout to{output_.pixel[kWidth], output_.type};
    if (stages_input()) {
      from.pitch = channels;
      kernels.gather.emplace(target, channels, input_.runs(), RunStrides{channels, 1, 0, from.type},
                             row_pixels_);
    }
    if (blended_rows_ > 1) {
      kernels.blend.emplace(target, channels, blended_rows_, from);
      from = {channels, Type::f32};
    }
    if (stages_output()) {
      to.pitch = channels;
      kernels.scatter.emplace(target, channels, RunStrides{channels, 1, 0, to.type}, output_.runs(),
                              row_pixels_);
    }
    kernels.stretch = generate_stretch(target, channels, is_linear_, from, to);
    return kernels;
  }

  void compute(const Run& run) const override {
    const int64_t blocks = ceil_div(channels_, block_);
    scratch_.for_each_task(run.team, run.shared, boxes_.count() * blocks,
                           [&](std::byte* own, int64_t task) {
                             resize_box(run.call, boxes_[task / blocks],
                                        nth_block(channels_, block_, task % blocks), own);
                           });
  }

  // It cuts the box's width into pieces whose inputs fit one row in scratch.
  void resize_box(const Call& call, const Box& box, Range channels, std::byte* own) const {
    rulers_[kWidth].measure(box[kWidth], sources_.in(own));
    for (std::span rest(sources_.in(own), box[kWidth].size()); !rest.empty();) {
      const int64_t first = rest[0].indices[0];
      const auto fits = [&](const Sources& one) { return one.indices[1] - first < row_pixels_; };
      const int64_t count = std::ranges::partition_point(rest, fits) - rest.begin();
      const int64_t start = box[kWidth].end - std::ssize(rest);
      const Piece piece{
          {start, start + count}, {first, rest[count - 1].indices[1] + 1}, rest.data()};
      resize_piece(call, box, piece, channels, own);
      rest = rest.subspan(count);
    }
  }

  WeightedRows rows_for(const Point& output, const void* input) const {
    const Sources depth = rulers_[kDepth][output[kDepth]];
    const Sources height = rulers_[kHeight][output[kHeight]];
    WeightedRows rows{};
    for (int i = 0; i < blended_rows_; ++i) {
      rows.starts[i] =
          input_.at(input, {output[kBatch], depth.indices[i / 2], height.indices[i % 2], 0});
      rows.weights[i] = depth.weights[i / 2] * height.weights[i % 2];
    }
    return rows;
  }

  void resize_piece(const Call& call, Box box, const Piece& piece, Range channels,
                    std::byte* own) const {
    const Kernels& kernels = kernels_[channels.size()];
    const void* const input =
        input_.at(call.input.data, {0, 0, 0, piece.inputs.begin}, channels.begin);
    std::array<const void*, kMostBlendedRows> staged{};  // The rows that are in scratch.
    box[kWidth] = piece.outputs;
    for_each_row(box, kEveryRow, [&](const Point& point) {
      WeightedRows rows = rows_for(point, input);
      for (int i = 0; kernels.gather && i < blended_rows_; ++i) {
        float* const copy = staged_inputs_[i].in(own);
        const void* const row = std::exchange(rows.starts[i], copy);
        if (std::exchange(staged[i], row) != row) (*kernels.gather)(row, copy, piece.inputs.size());
      }
      if (kernels.blend) (*kernels.blend)(rows, blended_.in(own), piece.inputs.size());
      void* const output = output_.at(call.output.data, point, channels.begin);
      kernels.stretch({kernels.blend ? blended_.in(own) : rows.starts[0], piece.inputs.begin,
                       kernels.scatter ? staged_output_.in(own) : output, piece.sources,
                       piece.outputs.size()});
      if (kernels.scatter) (*kernels.scatter)(staged_output_.in(own), output, piece.outputs.size());
    });
  }

  Strides input_;
  Strides output_;
  bool is_linear_;
  int blended_rows_;
  int64_t channels_;
  int64_t block_;       // The channels of a task.
  int64_t row_pixels_;  // The most in a row in scratch.
  Grid boxes_;
  std::array<Ruler, kAxes> rulers_{};
  BySize<Kernels> kernels_;
  Slot<Sources> sources_;
  std::array<Slot<float>, kMostBlendedRows> staged_inputs_{};
  Slot<float> blended_;
  Slot<float> staged_output_;
};

}  // namespace

std::unique_ptr<Plan> make_resize_plan(const Settings& settings, const Call& call,
                                       const Target& target) {
  // ONNX Runtime copies a tensor that keeps its shape, whatever the settings say.
  const bool copies = !is_pytorchs(settings.coordinates) && call.input.shape == call.output.shape;
  return std::make_unique<ResizePlan>(
      copies ? Settings{Mode::nearest, Coordinates::asymmetric} : settings, call, target);
}

}  // namespace tilefold::impl::resize
