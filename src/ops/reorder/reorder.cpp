#include "ops/reorder/reorder.hpp"

#include <algorithm>

#include "ops/core/command_line.hpp"
#include "ops/reorder/part.hpp"

namespace tilefold::impl::reorder {
namespace {

// Gives how many values the call has for each of the four steps of a Rescaling.
std::array<int64_t, 4> term_counts(const Call& call) {
  const Quantization& input = call.quantization.input;
  const Quantization& output = call.quantization.output;
  return {std::ssize(input.zero_points), std::ssize(input.scales), std::ssize(output.scales),
          std::ssize(output.zero_points)};
}

// Gives the floats that each step has in the table. Few values are repeated: see `with_long_runs`.
int64_t table_length(const Call& call) {
  const int64_t count = std::ranges::max(term_counts(call));
  return count > 1 && count <= kMostShortRun ? count * kJoinedRuns : count;
}

void validate(const Call& call) {
  const Shape& shape = call.input.shape;
  if (call.output.shape != shape) {
    refuse("the output has shape ", call.output.shape, ", but it must have the input's shape ",
           shape);
  }
  require_distinct_elements(call.output, "the output");
  require_no_operands(call.operands.size());
  const auto& [input, weights, output] = call.quantization;
  if (!weights.empty()) {
    refuse("the call has the weights' quantization, but it takes only the input's and output's");
  }
  if (table_length(call) > 1) {
    if (call.axis < 0 || call.axis >= shape.rank) {
      refuse("the scales or zero points go along axis ", call.axis, ", but the shape ", shape,
             " has no such axis");
    }
    input.require_counts(shape[call.axis], "the input");
    output.require_counts(shape[call.axis], "the output");
  }
  input.require_values(call.input.type, "the input");
  output.require_values(call.output.type, "the output");
}

void fill_table(const Call& call, float* table) {
  const KernelFloatMode mode;
  const Quantization& input = call.quantization.input;
  const Quantization& output = call.quantization.output;
  const int64_t length = table_length(call);
  const auto fill = [&](const auto& values, const auto& term_of) {
    std::ranges::transform(values, table, term_of);
    for (int64_t done = std::ssize(values); 0 < done && done < length; done *= 2) {
      std::copy_n(table, std::min(done, length - done), table + done);
    }
    table += length;
  };
  const auto as_float = [](auto value) { return static_cast<float>(value); };
  fill(input.zero_points, as_float);
  fill(input.scales, as_float);
  fill(output.scales, [](float scale) { return 1 / scale; });
  fill(output.zero_points, as_float);
}

// Gives the offsets of a move by `count` along an axis. Along blocked channels, the move must start
// at the beginning of a block, or stay within one.
Offsets step_along(const Call& call, int axis, int64_t count) {
  const auto elements = [&](const Tensor& tensor) {
    const int64_t block = axis == 1 ? tensor.block : 1;
    return count / block * tensor.strides[axis] + count % block;
  };
  return {elements(call.input), elements(call.output),
          axis == call.axis && table_length(call) > 1 ? count : 0};
}

// Cuts the tensors into boxes that have plain strides. Blocked channels become up to three axes,
// and the channels past the last whole block get boxes of their own.
std::vector<Box> boxes_of(const Call& call) {
  const Shape& shape = call.input.shape;
  const auto [least, large] = std::minmax(call.input.block, call.output.block);
  const int64_t small = least > 1 ? least : large;
  Box others;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (axis != 1 || large == 1) others.axes.push_back({shape[axis], step_along(call, axis, 1)});
  }
  if (large == 1) return with_long_runs(others);

  std::vector<Box> boxes;
  const int64_t channels = shape[1];
  const auto add_box = [&](int64_t first, int64_t count) -> Box& {
    Box& box = boxes.emplace_back(others);
    box.start = step_along(call, 1, first);
    box.axes.insert(box.axes.begin(), {count, step_along(call, 1, 1)});
    return box;
  };
  if (channels >= large) {
    std::vector<Axis>& axes = add_box(0, small).axes;
    axes.push_back({large / small, step_along(call, 1, small)});
    axes.push_back({channels / large, step_along(call, 1, large)});
  }
  for (int64_t first = channels - channels % large; first < channels; first += small) {
    add_box(first, std::min(small, channels - first));
  }
  boxes.back().padding = round_up(channels, call.output.block) - channels;
  return boxes;
}

int workers_for(const Call& call) {
  constexpr int64_t kWorkerBytes = 256 << 10;  // Less than this does not pay for waking a thread.
  const int64_t bytes =
      call.input.shape.elements() * (size_of(call.input.type) + size_of(call.output.type));
  return static_cast<int>(
      std::clamp<int64_t>(bytes / kWorkerBytes, 1, call.resources.executor.workers));
}

class ReorderPlan final : public Plan {
 public:
  ReorderPlan(const Call& call, const Target& target)
      : Plan(workers_for(call)), from_(call.input.type), to_(call.output.type) {
    Rescaling rescaling{.term_stride = table_length(call)};
    std::ranges::transform(term_counts(call), rescaling.has_term.begin(),
                           [](int64_t count) { return count > 0; });
    rescales_ = !rescaling.empty();
    table_ = scratch_.shared.add<float>(4 * rescaling.term_stride);
    for (const Box& box : boxes_of(call)) {
      tasks_ += parts_.emplace_back(target, box, from_, to_, rescaling).tiles();
    }
  }

  Explanation explain() const override {
    return {{concat(from_, " to ", to_),
             from_ == to_ && !rescales_ ? "keeps every bit" : "through f32"},
            "A reorder has no rival plans."};
  }

 private:
  void compute(const Run& run) const override {
    float* const table = table_.in(run.shared);
    if (rescales_) fill_table(run.call, table);
    scratch_.for_each_task(run.team, run.shared, tasks_, [&](std::byte* /*own*/, int64_t task) {
      const Part* part = parts_.data();
      for (; task >= part->tiles(); ++part) task -= part->tiles();
      part->copy(task, run.call.input.data, run.call.output.data, table);
    });
  }

  Type from_;
  Type to_;
  bool rescales_ = false;
  Slot<float> table_;
  std::vector<Part> parts_;
  int64_t tasks_ = 0;
};

}  // namespace

std::unique_ptr<Plan> Reorderer::make_plan(const Call& call, int /*variant*/,
                                           const Cpu& cpu) const {
  if (call.input.shape.elements() == 0) return make_idle_plan();
  return std::make_unique<ReorderPlan>(call, cpu.target);
}

// Beside the tensors, a plan depends on which scales and zero points there are, and on their axis.
int Reorderer::variant_of(const Call& call) const {
  validate(call);
  int variant = table_length(call) > 1 ? call.axis + 1 : 0;
  for (const int64_t count : term_counts(call)) variant = 2 * variant + (count > 0 ? 1 : 0);
  return variant;
}

std::string Reorderer::command_line(const Call& call) const {
  const Shape& shape = call.input.shape;
  return concat("--reorder --sdt=", call.input.type, " --ddt=", call.output.type,
                layout_flags(call.input, nullptr, call.output),
                quantization_flags(call.quantization, call.axis), " ",
                shape.rank > 0 ? crossed(shape.extents, shape.rank) : "1");
}

}  // namespace tilefold::impl::reorder
