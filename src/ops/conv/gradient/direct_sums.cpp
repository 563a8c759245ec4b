#include "ops/conv/gradient/direct_sums.hpp"

#include "kernels/common/row_sum.hpp"
#include "kernels/reduce/gemm.hpp"
#include "ops/conv/direct/row_kernels.hpp"
#include "ops/conv/gradient/paired_sums.hpp"

namespace tilefold::impl::conv {
namespace {

struct RowProduct {
  ReduceKernel kernel;
  int64_t steps;  // Of prefetching, for each entry of its table.
};

int64_t row_count(const GradientScheme& scheme) {
  return volume(scheme.order.block) / scheme.order.block[kWidth];
}

// Those of a block's columns that a tap's GEMM sums over.
Range summed_columns(const InputLayout& input, Range columns, int64_t tap) {
  return input.skips_columns ? input.axes[kWidth].positions_inside(columns, tap)
                             : Range{0, columns.size()};
}

int64_t input_offset(const InputLayout& input, const Point& tap, int64_t column) {
  int64_t offset = column * input.output_stride(kWidth);
  for (int i = 0; i < kAxes; ++i) offset += input.tap_offset(i, tap[i]);
  return offset;
}

template <class Make>
BySize<RowProduct> by_summed_columns(const InputLayout& input, const Make& make) {
  const Axis& width = input.axes[kWidth];
  BySize<RowProduct> products(width.output, input.block[kWidth], make);
  for (const Range columns : unlike_blocks(width.output, input.block[kWidth])) {
    for (int64_t tap = 0; input.skips_columns && tap < width.taps; ++tap) {
      products.cover(summed_columns(input, columns, tap).size(), kHuge, make);
    }
  }
  return products;
}

// An entry for each row, from the strides of the GEMM's two operands. Gives their number.
int64_t list_rows_of(const Box& rows, const Strides& first, const Strides& second, Tap* table) {
  Tap* end = table;
  const Tap step{first.pixel[kHeight] * kFloatBytes, second.pixel[kHeight] * kFloatBytes};
  for_each_row(rows, kEveryPlane, [&](const Point& corner) {
    Tap row{first.offset(corner, 0) * kFloatBytes, second.offset(corner, 0) * kFloatBytes};
    for (int64_t left = rows[kHeight].size(); left > 0; --left) {
      *end++ = row;
      row = {row.input + step.input, row.weights + step.weights};
    }
  });
  return end - table;
}

// For each stack of taps, a GEMM whose rows are those taps and whose columns are the inputs. Its
// table has an entry for each row of the block.
class GemmSums final : public DirectSums {
 public:
  GemmSums(const Problem& problem, const Panels& panels, const GradientScheme& scheme,
           const InputLayout& input, const Strides& gradient, const Cpu& cpu, ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        taps_(problem.along_axes(&Axis::taps)),
        depth_(scheme.inputs),
        stack_(problem, panels, input, depth_, cpu.target),
        rows_(row_count(scheme)),
        table_(layout.add<Tap>(rows_)) {
    const Point& block = scheme.order.block;
    const auto generate = [&](int64_t outputs, int64_t inputs, int64_t taps, int64_t columns) {
      const Gemm gemm{.rows = static_cast<int>(taps),
                      .columns = inputs * stack_.joined,
                      .channels = static_cast<int>(outputs),
                      .depth = columns,
                      .row_stride = input.tap_offset(stack_.axis, 1),
                      .column_stride = 1,
                      .depth_stride = input.output_stride(kWidth),
                      .entry_stride = block[kHeight] > 1
                                          ? std::optional(input.output_stride(kHeight))
                                          : std::nullopt,
                      .weight_stride = gradient.pixel[kWidth],
                      .ending = Ending::partial,
                      .weights_stay_in_l1 = fits_l1(volume(block), panels.widest(), cpu) &&
                                            !crowds_l1(gradient.pixel[kWidth], panels.widest())};
      const int64_t steps = gemm_prefetch_steps(cpu.target, gemm);
      const PrefetchPaces paces = upcoming_bytes(problem, panels, scheme, input, cpu)
                                      .paces(steps * rows_ * calls() * scheme.panels);
      return RowProduct{generate_gemm(cpu.target, gemm, paces), steps};
    };
    const auto by_taps = [&](int64_t outputs, int64_t inputs) {
      return ByTaps(taps_[stack_.axis], stack_.taps, [&](int64_t taps) {
        return by_summed_columns(
            input, [&](int64_t columns) { return generate(outputs, inputs, taps, columns); });
      });
    };
    products_ = {panels.run, panels.size, [&](int64_t outputs) {
                   return BySize<ByTaps>(problem.group_inputs, depth_,
                                         [&](int64_t inputs) { return by_taps(outputs, inputs); });
                 }};
  }

  void add(const Block& block, const Panel& panel, int64_t inputs, float* piece) const override {
    const ByTaps& by_taps = products_[panel.outputs.size()][inputs];
    const int64_t all_columns = block.box[kWidth].size();
    Prefetches streams =
        block.upcoming.over(by_taps[stack_.taps][all_columns].steps * rows_ * calls());
    ReduceArguments call{.taps = table_.in(block.scratch), .resume = block.is_first ? 0 : 1};
    int64_t rows = 0;
    for (int64_t index = 0, taps = 0; index < volume(taps_); index += stack_.joined * taps) {
      const Point tap = unravel(index, taps_);
      taps = std::min(stack_.taps, taps_[stack_.axis] - tap[stack_.axis]);
      if (tap[kWidth] == 0) rows = list_rows(block, tap);
      const Range columns = summed_columns(input_, block.box[kWidth], tap[kWidth]);
      const RowProduct& product = by_taps[taps][columns.size() > 0 ? columns.size() : all_columns];
      call.tap_count = columns.size() > 0 ? rows : 0;
      call.input = moved(block.input, input_offset(input_, tap, columns.begin) * kFloatBytes);
      call.weights =
          static_cast<const float*>(block.gradient) + columns.begin * gradient_.pixel[kWidth];
      call.partial = piece + index * depth_ * panel.width;
      call.prefetch = take_steps(streams, product.steps * call.tap_count);
      product.kernel(call);
    }
  }

 private:
  using ByTaps = BySize<BySize<RowProduct>>;  // And by columns.

  int64_t calls() const { return ceil_div(volume(taps_), stack_.joined * stack_.taps); }

  int64_t list_rows(const Block& block, const Point& tap) const {
    Box rows = rows_inside(input_, block.box, tap);
    if (stack_.axis == kHeight && stack_.taps > 1) rows[kHeight] = {0, block.box[kHeight].size()};
    return list_rows_of(rows, input_.output_strides(), gradient_, table_.in(block.scratch));
  }

  InputLayout input_;
  Strides gradient_;
  Point taps_;
  int64_t depth_;
  TapStack stack_;
  int64_t rows_;
  Slot<Tap> table_;
  BySize<BySize<ByTaps>> products_;  // By outputs and inputs.
};

// The same with the operands exchanged, for few outputs: those are the GEMM's columns, and the
// inputs are in its lanes.
class DotSums final : public DirectSums {
 public:
  DotSums(const Problem& problem, const Panels& panels, const GradientScheme& scheme,
          const InputLayout& input, const Strides& gradient, const Cpu& cpu, ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        taps_(problem.along_axes(&Axis::taps)),
        at_once_(inputs_in_lanes(panels, cpu.target)),
        table_(layout.add<Tap>(row_count(scheme))),
        by_inputs_(problem.group_inputs, at_once_, [&](int64_t inputs) {
          return by_summed_columns(input, [&](int64_t columns) {
            const Gemm gemm{.columns = panels.size,
                            .channels = static_cast<int>(inputs),
                            .depth = columns,
                            .column_stride = 1,
                            .depth_stride = gradient.pixel[kWidth],
                            .weight_stride = input.output_stride(kWidth),
                            .partial_stride = problem.group_inputs,
                            .ending = Ending::partial,
                            .weights_stay_in_l1 = true};
            return RowProduct{generate_gemm(cpu.target, gemm, {}), 0};
          });
        }) {}

  void add(const Block& block, const Panel& panel, int64_t inputs, float* piece) const override {
    Tap* const table = table_.in(block.scratch);
    ReduceArguments call{.taps = table, .resume = block.is_first ? 0 : 1};
    int64_t rows = 0;
    for (int64_t index = 0; index < volume(taps_); ++index) {
      const Point tap = unravel(index, taps_);
      if (tap[kWidth] == 0) {
        rows = list_rows_of(rows_inside(input_, block.box, tap), gradient_, input_.output_strides(),
                            table);
      }
      const Range columns = summed_columns(input_, block.box[kWidth], tap[kWidth]);
      call.tap_count = columns.size() > 0 ? rows : 0;
      call.input = gradient_.at(block.gradient, {0, 0, 0, columns.begin});
      const int64_t depth = columns.size() > 0 ? columns.size() : block.box[kWidth].size();
      for (int64_t first = 0; first < inputs; first += at_once_) {
        call.weights = static_cast<const float*>(block.input) +
                       (input_offset(input_, tap, columns.begin) + first);
        call.partial = piece + index * inputs * panel.width + first;
        by_inputs_[std::min(at_once_, inputs - first)][depth].kernel(call);
      }
    }
  }

 private:
  InputLayout input_;
  Strides gradient_;
  Point taps_;
  int64_t at_once_;
  Slot<Tap> table_;
  BySize<BySize<RowProduct>> by_inputs_;  // And by columns.
};

// For each row of the block, one call that adds to all the taps.
class WindowSums final : public DirectSums {
 public:
  WindowSums(const Problem& problem, const Panels& panels, const GradientScheme& scheme,
             const InputLayout& input, const Strides& gradient, const Cpu& cpu,
             ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        depth_(problem.depth()),
        rows_(row_count(scheme)),
        block_sum_(layout.add<float>(depth_ * panels.widest())) {
    const UpcomingBytes upcoming = upcoming_bytes(problem, panels, scheme, input, cpu);
    const auto product = [&](const TapTable& taps, int64_t outputs, int64_t columns) {
      const Window window =
          window_of(problem, panels, input,
                    input.tap_row({0, columns}, 0, taps.phases()[0].row_taps), outputs, columns);
      const int64_t steps = window_prefetch_steps(cpu.target, window);
      const PrefetchPaces paces = upcoming.paces(steps * taps.size() * rows_ * scheme.panels);
      return RowProduct{
          generate_window_gradient(cpu.target, window, paces,
                                   {.column = gradient.pixel[kWidth], .type = gradient.type}),
          steps};
    };
    const auto kernels = [&](int64_t outputs) {
      const int64_t width = panels.width_of(outputs);
      TapTable taps(problem, panels, input, width, panels.group_words, kHuge);
      BySize<RowProduct> by_columns(
          problem.axes[kWidth].output, scheme.order.block[kWidth],
          [&](int64_t columns) { return product(taps, outputs, columns); });
      return Kernels{std::move(taps), std::move(by_columns),
                     generate_row_sum(cpu.target, depth_ * width)};
    };
    by_outputs_ = {panels.run, panels.size, kernels};
    selected_taps_ = layout.add<Tap>(by_outputs_[panels.size].taps.size());
  }

  void add(const Block& block, const Panel& panel, int64_t /*inputs*/,
           float* piece) const override {
    const Kernels& kernels = by_outputs_[panel.outputs.size()];
    const RowProduct& product = kernels.by_columns[block.box[kWidth].size()];
    Prefetches streams = block.upcoming.over(product.steps * rows_ * kernels.taps.size());
    float* const sum = block.is_first ? piece : block_sum_.in(block.scratch);
    std::fill_n(sum, depth_ * panel.width, 0.F);
    for_each_row(at_origin(block.box), kEveryRow, [&](const Point& row) {
      Point position = corner_of(block.box);
      for (int i = 0; i < kWidth; ++i) position[i] += row[i];
      const std::span<const Tap> taps =
          kernels.taps.select({0, kernels.taps.size()}, position, {true, true, true, false},
                              selected_taps_.in(block.scratch));
      void* const gradient = gradient_.at(block.gradient, row);
      product.kernel({.input = input_.output_strides().at(block.input, row),
                      .weights = sum,
                      .taps = taps.data(),
                      .tap_count = std::ssize(taps),
                      .tensors = &gradient,
                      .prefetch = take_steps(streams, product.steps * std::ssize(taps))});
    });
    if (!block.is_first) kernels.add({sum, 1, 0, piece});
  }

 private:
  struct Kernels {
    TapTable taps;
    BySize<RowProduct> by_columns;
    RowSum add;
  };

  InputLayout input_;
  Strides gradient_;
  int64_t depth_;
  int64_t rows_;
  Slot<float> block_sum_;
  BySize<Kernels> by_outputs_;
  Slot<Tap> selected_taps_;
};

}  // namespace

TapStack::TapStack(const Problem& problem, const Panels& panels, const InputLayout& input,
                   int64_t inputs, const Target& target)
    : joined(input.skips_columns ? 1 : input.joined_taps(inputs)),
      axis(joined == problem.axes[kWidth].taps ? kHeight : kWidth) {
  const int64_t columns = inputs * joined;
  const bool skips_rows = axis == kHeight && input.in_place && problem.axes[axis].is_padded();
  if (skips_rows || input.skips_columns || inputs < problem.group_inputs ||
      columns > gemm_tile_pixels(target, panels.size)) {
    return;
  }
  taps = even_block(problem.axes[axis].taps, gemm_most_columns(target, panels.size) / columns);
}

int64_t inputs_in_lanes(const Panels& panels, const Target& target) {
  const int64_t most = std::min<int64_t>(8, (target.registers - kEpilogueRegisters) / panels.size);
  return even_block(ceil_div(panels.group_inputs, target.lanes), most) * target.lanes;
}

DirectScheme reading_plan(const Problem& problem, const Panels& panels,
                          const GradientOrder& order) {
  const bool is_gemm = panels.reduction == Reduction::gemm;
  const bool has_taps = volume(problem.along_axes(&Axis::taps)) > 1;
  const int64_t stride = problem.input.pixel[kWidth];
  // Each tap comes back to the same pixels, and so does each panel. A narrow one has too little
  // arithmetic to hide the wait for pixels that crowd L2 as well.
  const bool is_crowded = (has_taps && crowds_l1(stride, problem.group_inputs)) ||
                          (panels.widest() <= kLineFloats && panels.per_run > 1 &&
                           stride * problem.axes[kWidth].stride % (has_taps ? 256 : 1024) == 0);
  return {.block = order.block,
          .skips_columns = order.skips_columns,
          .always_stages = is_gemm && is_crowded,
          .walks_pixels = is_gemm && !order.in_pairs};
}

Box rows_inside(const InputLayout& input, const Box& box, const Point& tap) {
  Box rows = at_origin(box);
  for (int i = 0; i < kWidth; ++i) rows[i] = input.axes[i].positions_inside(box[i], tap[i]);
  return rows;
}

UpcomingBytes upcoming_bytes(const Problem& problem, const Panels& panels,
                             const GradientScheme& scheme, const InputLayout& input,
                             const Cpu& cpu) {
  UpcomingBytes bytes(problem, input, cpu);
  const bool most_panels = 2 * scheme.panels > panels.count();
  const bool most_inputs = panels.reduction == Reduction::window || scheme.panels > panels.per_run
                               ? most_panels
                               : 2 * scheme.inputs > problem.input_channels();
  if (panels.reduction == Reduction::dot) bytes.input = bytes.output = 0;
  if (!most_inputs) bytes.input = 0;
  if (!most_panels) bytes.output = 0;
  return bytes;
}

std::unique_ptr<DirectSums> DirectSums::make(const Problem& problem, const Panels& panels,
                                             const GradientScheme& scheme, const InputLayout& input,
                                             const Strides& gradient, const Cpu& cpu,
                                             ScratchLayout& layout) {
  if (panels.reduction == Reduction::window) {
    return std::make_unique<WindowSums>(problem, panels, scheme, input, gradient, cpu, layout);
  }
  if (panels.reduction == Reduction::dot) {
    return std::make_unique<DotSums>(problem, panels, scheme, input, gradient, cpu, layout);
  }
  if (scheme.order.in_pairs) {
    return make_paired_sums(problem, panels, scheme, input, gradient, cpu, layout);
  }
  return std::make_unique<GemmSums>(problem, panels, scheme, input, gradient, cpu, layout);
}

}  // namespace tilefold::impl::conv
