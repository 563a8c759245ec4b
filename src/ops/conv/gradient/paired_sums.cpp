#include "ops/conv/gradient/paired_sums.hpp"

#include "kernels/common/interleave.hpp"
#include "kernels/reduce/matrix_gemm.hpp"
#include "ops/conv/gradient/cost.hpp"
#include "ops/conv/gradient/kind.hpp"

namespace tilefold::impl::conv {
namespace {

class PairedSums final : public DirectSums {
 public:
  PairedSums(const Problem& problem, const Panels& panels, const GradientScheme& scheme,
             const InputLayout& input, const Strides& gradient, const Cpu& cpu,
             ScratchLayout& layout)
      : input_(input),
        gradient_(gradient),
        taps_(problem.along_axes(&Axis::taps)),
        depth_(scheme.inputs),
        joined_(input.joined_taps(depth_)),
        lanes_(cpu.target.lanes),
        steps_(scheme.order.block),
        input_row_(spread_stride(steps_.words)),
        zeros_(std::max(depth_ * joined_, panels.widest())) {
    const Target& target = cpu.target;
    const int64_t pair_row = spread_stride(depth_ * joined_);
    pixels_ = layout.add<const void*>(2 * steps_.words);
    pairs_ = layout.add<Word>(lanes_ * pair_row);
    inputs_ = layout.add<Word>(capped_product(volume(taps_) * depth_, input_row_));
    gradients_ = layout.add<Word>(steps_.words * panels.widest());
    by_inputs_ = {
        problem.group_inputs, depth_, [&](int64_t inputs) {
          return InputKernels{
              generate_pair_pixels(target, inputs * joined_, input.strides.type, pair_row),
              Copier(target, inputs * joined_, {pair_row}, {1, input_row_}, lanes_)};
        }};
    const UpcomingBytes upcoming = upcoming_bytes(problem, panels, scheme, input, cpu);
    by_outputs_ = {panels.run, panels.size, [&](int64_t outputs) {
                     const int64_t width = panels.width_of(outputs);
                     std::vector<Tap> table;
                     for (int64_t word = 0; word < steps_.words; word += steps_.step) {
                       table.push_back({word * kFloatBytes, word * width * kFloatBytes});
                     }
                     return OutputKernels{
                         generate_pair_pixels(target, outputs, gradient.type, width),
                         table,
                         {problem.group_inputs, depth_, [&](int64_t inputs) {
                            return generate_products(inputs * joined_, width, upcoming,
                                                     scheme.panels, cpu);
                          }}};
                   }};
    if (target.has_matrices) release_matrices_ = generate_matrix_release(target);
  }

  static double block_cycles(const Problem& problem, const Panels& panels,
                             const GradientScheme& scheme, const InputLayout& input,
                             double /*pixels*/, const Cpu& cpu) {
    const int64_t joined = input.joined_taps(scheme.inputs);
    const double calls = real(volume(problem.along_axes(&Axis::taps)) / joined);
    const double rows = real(row_count(scheme));
    const PairSteps steps(input.block);
    const double words = real(steps.words);
    const double inputs = over_blocks(problem.group_inputs, scheme.inputs, [&](int64_t count) {
      return real(round_up(count * joined, panels.lanes));
    });
    const double input_reads =
        real(panels.count() / panels.per_run * ceil_div(panels.per_run, scheme.panels));
    const double gradient_reads = real(ceil_div(problem.group_inputs, scheme.inputs));
    const double products =
        outer_products(paired_panels(panels, steps, cpu), problem.group_inputs * joined,
                       scheme.inputs * joined, words, cpu);
    const double pairing = staging_cycles(inputs * words, words / real(panels.lanes), true, cpu) +
                           staging_cycles(inputs * words, rows, false, cpu);
    return calls * (products + input_reads * pairing) +
           gradient_reads * staging_cycles(real(panels.total_width()) * words, rows, false, cpu);
  }

  // Lays the input out as a row of pairs for each tap and input.
  void take_input(const Block& block, int64_t inputs) const override {
    const InputKernels& kernels = by_inputs_[inputs];
    const int64_t size = size_of(input_.strides.type);
    Point strides;
    for (int i = 0; i < kAxes; ++i) strides[i] = input_.output_stride(i) * size;
    for (int64_t index = 0; index < volume(taps_); index += joined_) {
      const Point tap = unravel(index, taps_);
      const int64_t offset = input_offset(input_, tap, 0);
      const std::span pixels = list_pixels(block, moved(block.input, offset * size), strides,
                                           rows_inside(input_, block.box, tap));
      Word* const rows = inputs_.in(block.scratch) + index * depth_ * input_row_;
      for (int64_t word = 0; word < std::ssize(pixels) / 2; word += lanes_) {
        kernels.pair({&pixels[2 * word], std::min<int64_t>(lanes_, std::ssize(pixels) / 2 - word),
                      pairs_.in(block.scratch)});
        kernels.transpose(pairs_.in(block.scratch), rows + word, lanes_);
      }
    }
  }

  void add(const Block& block, const Panel& panel, int64_t inputs, float* piece) const override {
    const OutputKernels& kernels = by_outputs_[panel.outputs.size()];
    Point strides = gradient_.pixel;
    for (int64_t& stride : strides) stride *= size_of(gradient_.type);
    const std::span pixels = list_pixels(block, block.gradient, strides, at_origin(block.box));
    kernels.pair({pixels.data(), std::ssize(pixels) / 2, gradients_.in(block.scratch)});

    const Products& products = kernels.by_inputs[inputs];
    void* sums = nullptr;
    ReduceArguments call{.weights = gradients_.in(block.scratch),
                         .taps = kernels.table.data(),
                         .tap_count = std::ssize(pixels) / 2 / steps_.step,
                         .tensors = &sums};
    const int64_t call_steps = products.steps * call.tap_count;
    Prefetches streams = block.upcoming.over(call_steps * volume(taps_) / joined_);
    for (int64_t index = 0; index < volume(taps_); index += joined_) {
      call.input = inputs_.in(block.scratch) + index * depth_ * input_row_;
      sums = piece + index * depth_ * panel.width;
      call.prefetch = take_steps(streams, call_steps);
      (block.is_first ? products.store : products.add)(call);
    }
    if (release_matrices_) (*release_matrices_)({});
  }

 private:
  struct InputKernels {
    PairPixels pair;
    Copier transpose;
  };

  struct Products {
    ReduceKernel store;
    ReduceKernel add;
    int64_t steps;  // The steps of prefetching for each entry of the table.
  };

  struct OutputKernels {
    PairPixels pair;
    std::vector<Tap> table;
    BySize<Products> by_inputs;
  };

  Products generate_products(int64_t rows, int64_t width, const UpcomingBytes& upcoming,
                             int64_t panels, const Cpu& cpu) const {
    const Gemm gemm{.columns = rows,
                    .channels = static_cast<int>(width),
                    .depth = steps_.step,
                    .column_stride = input_row_,
                    .weights_stay_in_l1 = fits_l1(steps_.words, width, cpu),
                    .product = Product::bf16};
    const MatrixGemm on_matrices{gemm, steps_.step, steps_.words / steps_.step};
    const Target& target = cpu.target;
    const int64_t steps =
        target.has_matrices ? matrix_prefetch_steps(on_matrices) : gemm_prefetch_steps(cpu, gemm);
    const PrefetchPaces paces =
        upcoming.paces(steps * steps_.words / steps_.step * volume(taps_) / joined_ * panels);
    const auto generate = [&](const std::vector<PostOp>& post_ops) {
      const Epilogue epilogue{post_ops, {{.column = width}}};
      return target.has_matrices ? generate_matrix_gemm(target, on_matrices, paces, epilogue)
                                 : generate_gemm(cpu, gemm, paces, epilogue);
    };
    return {generate({}), generate({{PostOpKind::sum, 1}}), steps};
  }

  // Lists a block's pixels in whole steps, with zeros for all that is not `inside`. `strides` are
  // in bytes.
  std::span<const void*> list_pixels(const Block& block, const void* first, const Point& strides,
                                     const Box& inside) const {
    const Point extents = extents_of(block.box);
    const Strides places = Strides::dense(extents, 1);
    const std::span pixels(pixels_.in(block.scratch), 2 * steps_.words_for(volume(extents)));
    std::ranges::fill(pixels, zeros_.data());
    for_each_row(inside, kEveryRow, [&](const Point& row) {
      const int64_t offset = Strides{strides}.offset(row, 0);
      const void** const pixel = &pixels[places.offset(row, 0)];
      for (int64_t i = 0; i < extents[kWidth]; ++i)
        pixel[i] = moved(first, offset + i * strides[kWidth]);
    });
    return pixels;
  }

  InputLayout input_;
  Strides gradient_;
  Point taps_;
  int64_t depth_;
  int64_t joined_;
  int64_t lanes_;
  PairSteps steps_;
  int64_t input_row_;  // The words in a row of inputs_.
  std::vector<float> zeros_;

  Slot<const void*> pixels_;
  Slot<Word> pairs_;      // [pair][input], a few on their way to inputs_.
  Slot<Word> inputs_;     // [tap][input][pair]
  Slot<Word> gradients_;  // [pair][output]
  BySize<InputKernels> by_inputs_;
  BySize<OutputKernels> by_outputs_;
  std::optional<ReduceKernel> release_matrices_;
};

}  // namespace

Panels paired_panels(Panels panels, const PairSteps& steps, const Cpu& cpu) {
  panels.product = Product::bf16;
  if (cpu.target.has_matrices) panels.kind = &matrix_kind();
  panels.step = steps.step;
  return panels;
}

const GradientKind kPairedGradient{.splits_inputs = true,
                                   .stages_crowded_input = true,
                                   .block_cycles = PairedSums::block_cycles,
                                   .make_sums = make_sums_of<PairedSums>};

}  // namespace tilefold::impl::conv
