#include "ops/conv/direct/blocks.hpp"

#include <utility>

#include "kernels/reduce/matrix_gemm.hpp"

namespace tilefold::impl::conv {

// What the phases of one block and panel share.
struct DirectBlocks::Work {
  const BySize<RowKernels>& by_words;
  const ConvBlock& output;
  std::span<const Word> weights;
  int64_t offset;
  const Panel& panel;
  const void* input;
  const Upcoming& upcoming;
  int64_t calls = 1;  // The kernel calls for each chunk of a phase.
  bool has_begun = false;
  Prefetches streams{};
  int64_t matrix_shape = 0;
};

DirectBlocks::DirectBlocks(const Problem& problem, const Panels& panels, const DirectScheme& scheme,
                           const Cpu& cpu, const OutputStage& output, ScratchLayout& layout)
    : axes_(problem.axes),
      scheme_(scheme),
      output_(output),
      input_(problem, panels, scheme, panels[0].inputs.size(), cpu.target, layout),
      panels_(panels),
      cut_(problem, panels),
      by_channels_and_words_(panels.run, panels.size, [&](int64_t channels) {
        return BySize<RowKernels>(panels.group_words, cut_.tap_words, [&](int64_t words) {
          return RowKernels(problem, panels, scheme, input_.layout(), channels, words,
                            output.epilogue(scheme.row_axis), cpu);
        });
      }) {
  for (int axis = 0; axis < kAxes; ++axis) {
    const bool can_skip =
        axis < kWidth && problem.finite_weights && !panels.compensates && scheme.tile()[axis] == 1;
    skips_padding_[axis] = axes_[axis].is_padded() && (can_skip || problem.must_skip_padding());
  }
  const TapTable& taps = by_channels_and_words_[panels.size][cut_.tap_words].taps();
  const int64_t sums = volume(scheme.block) * round_up(panels.size, panels.lanes);
  if (taps.has_chunks() || cut_.is_long) partial_ = layout.add<float>(sums);
  if (cut_.is_long) totals_.emplace(sums, cpu.target, layout);
  // Fewer words of each tap leave room for more taps in a part.
  const int64_t last_words = (panels.group_words - 1) % cut_.tap_words + 1;
  selected_taps_ =
      layout.add<Tap>(by_channels_and_words_[panels.size][last_words].taps().longest_chunk());
  if (panels.kind->uses_matrices) release_matrices_ = generate_matrix_release(cpu.target);
}

void DirectBlocks::compute(const Box& box, const Panel& panel, std::span<const Word> weights,
                           int64_t offset, const ConvBlock& output, const Upcoming& upcoming,
                           const std::optional<Point>& only_phase) const {
  const BySize<RowKernels>& by_words = by_channels_and_words_[panel.outputs.size()];
  Work work{by_words, output, weights, offset, panel, input_of(box, panel, output), upcoming};
  for (int axis = 0; axis < kWidth; ++axis) {
    work.calls *=
        axis == scheme_.row_axis ? ceil_div(box[axis].size(), scheme_.rows) : box[axis].size();
  }
  by_words[cut_.tap_words].taps().for_each_phase([&](const Phase& phase) {
    if (!only_phase || phase.index == only_phase) compute_phase(work, phase, box);
  });
  if (release_matrices_) (*release_matrices_)({});
}

void DirectBlocks::compute_phase(Work& work, const Phase& phase, Box box) const {
  for (int i = 0; i < kAxes; ++i) {
    box[i].end = std::min(box[i].end, axes_[i].positions(phase.index[i]));
    if (box[i].size() == 0) return;
  }
  for (int64_t first = 0; first < panels_.group_words; first += cut_.tap_words) {
    const Range words{first, std::min(panels_.group_words, first + cut_.tap_words)};
    compute_words(work, work.by_words[words.size()], phase, box, words);
  }
}

// Adds the products of these words of each of the phase's taps.
void DirectBlocks::compute_words(Work& work, const RowKernels& kernels, const Phase& phase,
                                 const Box& box, Range words) const {
  const TapTable& taps = kernels.taps();
  const RowKernels::Form& form = kernels.form(input_.layout(), phase, box[kWidth]);
  const int64_t block_steps = work.calls * form.prefetch_steps;  // That is for each entry.
  if (!std::exchange(work.has_begun, true)) {
    work.streams = work.upcoming.over(block_steps * taps.size() *
                                      ceil_div(panels_.group_words, cut_.tap_words));
  }
  const int64_t entry_bytes = taps.entry_depth() * work.panel.width * kFloatBytes;
  const int64_t word_stride =
      panels_.kind->has_inputs_in_lanes ? 1 : panels_.word_row(work.panel.width);
  const int64_t first_weight = work.offset + words.begin * word_stride;
  const int64_t pixel_floats = round_up(work.panel.width, panels_.lanes);
  const bool has_last_words = words.end == panels_.group_words;
  std::byte* scratch = work.output.scratch;

  TensorPointers tensors;
  ReduceArguments call{.weights = work.weights.data() + first_weight,
                       .tensors = tensors.data(),
                       .matrix_shape = work.matrix_shape};
  if (const int32_t* starts = work.output.pointers.starts) {
    call.start = starts + phase.number * panels_.total_width() + work.panel.column;
  } else if (const int32_t* offsets = work.output.pointers.input_offsets) {
    call.start = offsets + work.panel.inputs.begin;
  }
  Range chunk{phase.entries.begin, phase.entries.begin};
  do {  // A phase without taps still writes its outputs.
    chunk = {chunk.end, std::min(phase.entries.end, chunk.end + phase.chunk)};
    call.resume = chunk.begin > phase.entries.begin || words.begin > 0 ? 1 : 0;
    call.finish = chunk.end == phase.entries.end && has_last_words ? 1 : 0;

    // It prefetches the next chunk, or a share of the next panel. After the last panel comes the
    // first again.
    int64_t ahead = work.offset + kernels.weight_words();
    if (ahead >= std::ssize(work.weights)) ahead = 0;
    if (!taps.has_chunks() && !totals_) {
      ahead += chunk.begin * entry_bytes / kFloatBytes;
    } else if (chunk.end < taps.size()) {
      ahead = first_weight + taps[chunk.end].weights / kFloatBytes;
    } else if (!has_last_words) {
      ahead = work.offset + words.end * word_stride;
    }
    ahead = std::min<int64_t>(ahead, std::ssize(work.weights) - 1);
    work.streams.back() = {&work.weights[ahead], prefetch_pace(entry_bytes, block_steps)};

    Range sums;  // The places of one call's sums among the block's.
    for_each_row(box, scheme_.tile(), [&](const Point& position) {
      const int64_t rows =
          std::min(scheme_.rows, box[scheme_.row_axis].end - position[scheme_.row_axis]);
      sums = {sums.end, sums.end + rows * box[kWidth].size() * pixel_floats};
      const std::span<const Tap> selected =
          taps.select(chunk, position, skips_padding_, selected_taps_.in(scratch));
      call.taps = selected.data();
      call.tap_count = std::ssize(selected);
      int64_t offset = words.begin;
      Point pixel;
      for (int i = 0; i < kAxes; ++i) {
        offset += (position[i] - box[i].begin) * input_.layout().output_stride(i);
        pixel[i] = position[i] * axes_[i].phases + phase.index[i];
      }
      call.input = moved(work.input, offset * size_of(input_.layout().strides.type));
      call.prefetch = take_steps(work.streams, form.prefetch_steps * call.tap_count);
      if (!totals_) {
        call.partial = partial_.in(scratch) + sums.begin;
        output_.locate(work.output, pixel, tensors);
        return form.by_rows[rows](call);
      }
      tensors[0] = partial_.in(scratch);
      form.by_rows[rows](call);
      const float* totals = totals_->add(partial_.in(scratch), sums, call.resume == 0, scratch);
      if (call.finish == 0) return;
      output_.locate(work.output, pixel, tensors);
      form.finish({totals, tensors.data(), 1, rows});
    });
  } while (chunk.end < phase.entries.end);
  work.matrix_shape = call.matrix_shape;
}

}  // namespace tilefold::impl::conv
