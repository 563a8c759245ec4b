#include "ops/conv/direct/upcoming.hpp"

#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {
namespace {

constexpr int64_t kLeastDepth = 9;

// Gives the memory that a box spans, unless that is far more than its `used` pixels.
Stretch dense_stretch(const void* data, const Strides& strides, const Box& box, int64_t used,
                      int64_t channels) {
  // It is empty but not null, because a prefetch of an address that is not mapped is slow.
  const Stretch nothing(static_cast<const std::byte*>(data), 0);
  Point last;
  for (int i = 0; i < kAxes; ++i) {
    if (box[i].size() <= 0) return nothing;
    last[i] = box[i].end - 1;
  }
  const int64_t begin = strides.offset(corner_of(box), 0);
  const int64_t elements = strides.offset(last, channels - 1) + 1 - begin;
  if (elements <= 0 || 2 * elements > 3 * used * channels) return nothing;
  return {nothing.data() + begin * size_of(strides.type), size_t(elements * size_of(strides.type))};
}

// Gives the axis along which one block follows another.
int innermost_cut(const Problem& problem, const Point& block) {
  int axis = kWidth;
  while (axis > 0 && block[axis] == problem.axes[axis].output) --axis;
  return axis;
}

}  // namespace

UpcomingBytes::UpcomingBytes(const Problem& problem, const InputLayout& layout, const Cpu& cpu) {
  // In a small depthwise window, prefetching is worth its instructions only if the data comes from
  // memory.
  const bool is_small_window =
      problem.depth() <= kLeastDepth && problem.groups > 1 && problem.group_inputs == 1;
  if (is_small_window) {
    const Activations all(problem, cpu);
    if (all.input + all.output < real(cpu.tuning.l3_bytes) / 3) return;
  }
  if (layout.block == problem.along_axes(&Axis::output)) return;
  const auto bytes_of = [&](const Strides& tensor, const Point& extents, int64_t channels) {
    const int64_t bytes = capped_product(volume(extents), channels) * size_of(tensor.type);
    return tensor.has_contiguous_channels() && bytes <= cpu.tuning.l2_bytes / 3 ? bytes : 0;
  };
  const bool is_sparse = std::ranges::count(layout.unfolded, true) > 0;
  Point fresh = layout.extents;
  const int cut = innermost_cut(problem, layout.block);
  fresh[cut] = std::min(fresh[cut], capped_product(layout.block[cut], problem.axes[cut].stride));
  if (!is_sparse) input = bytes_of(problem.input, fresh, problem.input_channels());
  output =
      bytes_of(problem.tensors[0], problem.elements_of(layout.block), problem.output_channels());

  // Tensors this small are in L2 already.
  const int64_t blocks = Grid(problem.along_axes(&Axis::output), layout.block).count();
  if (input > 0 && output > 0 &&
      capped_product(blocks, input + output) <= cpu.tuning.l2_bytes * 3 / 4) {
    input = output = 0;
  }
}

Upcoming Upcoming::of(const Problem& problem, const Pointers& pointers, const Box& box) {
  const Box outputs = problem.elements_of(box);
  Box inputs;
  int64_t read = 1;
  int64_t written = 1;
  const int cut = innermost_cut(problem, extents_of(box));
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = problem.axes[i];
    inputs[i] = {std::max<int64_t>(axis.source(box[i].begin, 0), 0),
                 std::min(axis.source(box[i].end - 1, axis.taps - 1) + 1, axis.input)};
    if (i == cut && box[i].begin > 0) {  // The block before has read the rest.
      inputs[i].begin = std::max(inputs[i].begin, axis.source(box[i].begin - 1, axis.taps - 1) + 1);
    }
    read *= std::clamp<int64_t>(inputs[i].size(), 0, capped_product(box[i].size(), axis.taps));
    written *= outputs[i].size();
  }
  return {dense_stretch(pointers.input, problem.input, inputs, read, problem.input_channels()),
          dense_stretch(pointers.tensors[0], problem.tensors[0], outputs, written,
                        problem.output_channels())};
}

Upcoming Upcoming::share(int64_t parts, int64_t index) const {
  const auto part_of = [&](Stretch memory) {
    const Range part = nth_share(std::ssize(memory), parts, index);
    return memory.subspan(part.begin, part.size());
  };
  return {part_of(input), part_of(output)};
}

}  // namespace tilefold::impl::conv
