#include "ops/conv/sparse/blocks.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "base/memory.hpp"
#include "ops/conv/direct/upcoming.hpp"

namespace tilefold::impl::conv {
namespace {

OutputBlocks in_bundles(OutputBlocks blocks, int64_t panels) {
  blocks.channels.size *= panels;
  blocks.width *= panels;
  return blocks;
}

// A chunk with nothing in it still points to memory, since a prefetch from none is slow.
Chunk blank_at(const void* memory) { return {0, memory}; }

}  // namespace

// What the phases of one block and bundle share.
struct SparseBlocks::Work {
  const SparseKernel& multiply;
  const ConvBlock& output;
  Weights weights;
  int64_t pixel_floats;
  SparseArguments call{};
};

SparseBlocks::SparseBlocks(const Problem& problem, const Panels& panels, const SparseScheme& scheme,
                           const InputLayout& input, const Cpu& cpu, ScratchLayout& layout)
    : input_(input),
      width_(panels.widest()),
      lanes_(panels.lanes),
      depth_(panels.depth(problem)),
      chunk_inputs_(scheme.cut.chunk),
      pixels_(volume(input.block)),
      output_(problem, in_bundles(output_blocks(problem, panels, input.block), scheme.cut.bundle),
              cpu.target, layout),
      gemm_{.width = width_, .chunk_inputs = chunk_inputs_, .panel_stride = depth_ * width_} {
  const SumCut cut(problem, panels);
  const Point phases = problem.elements_of(Point{1, 1, 1, 1});
  for (int64_t i = 0; i < volume(phases); ++i) add_phase(unravel(i, phases), cut);
  list_by_words_ = {panels.group_words, cut.tap_words, [&](int64_t words) {
                      return generate_listing(
                          cpu.target, {words, chunk_inputs_, input.output_stride(kWidth), pixels_});
                    }};

  const int64_t swept = std::min(scheme.blocks.panels, panels.count());
  if (swept * gemm_.panel_stride * kFloatBytes > cpu.tuning.l2_bytes / 4) {
    gemm_.weight_pace = prefetch_pace(chunk_inputs_ * width_ * kFloatBytes, pixels_);
  }
  gemm_.input_pace = prefetch_pace(UpcomingBytes(problem, input, cpu).input,
                                   (rows_ - 1) * pixels_ * ceil_div(swept, scheme.cut.bundle));
  const Epilogue epilogue = output_.epilogue(kHeight);
  multiply_by_channels_ = {panels.channels, scheme.cut.bundle * panels.size, [&](int64_t channels) {
                             gemm_.channels = channels;
                             return generate_sparse_gemm(cpu.target, gemm_, epilogue);
                           }};

  const int64_t sums = pixels_ * scheme.cut.bundle * width_;
  table_ = layout.add<Chunk>(rows_ * pixels_ + 1);
  partial_ = layout.add<float>(sums);
  if (cut.is_long) totals_.emplace(sums, cpu.target, layout);
}

void SparseBlocks::add_phase(const Point& index, const SumCut& cut) {
  const Point all = along(input_.axes, &Axis::taps);
  std::vector<int64_t> taps;
  for (int64_t i = 0; i < volume(all); ++i) {
    Point phase = unravel(i, all);
    for (int axis = 0; axis < kAxes; ++axis) phase[axis] = input_.axes[axis].phase_of(phase[axis]);
    if (phase == index) taps.push_back(i);
  }
  std::vector<Term>& terms = phases_.emplace_back(PhaseTerms{index, {}}).terms;
  for (int64_t piece = 0; piece * cut.tap_words < input_.group_words && !taps.empty(); ++piece) {
    const Range words = nth_block(input_.group_words, cut.tap_words, piece);
    const int64_t part_taps =
        cut.part_taps(input_.axes[kWidth].taps_in_phase(taps[0] % all[kWidth]), words.size());
    for (int64_t i = 0; i < std::ssize(taps); ++i) {
      terms.push_back({unravel(taps[i], all), words, rows_,
                       taps[i] * input_.group_words + words.begin,
                       (i + 1) % part_taps == 0 || i + 1 == std::ssize(taps)});
      rows_ += ceil_div(words.size(), chunk_inputs_);
    }
  }
  plan_bytes_made() += bytes_of(terms);
}

Box SparseBlocks::positions_in(const PhaseTerms& phase, Box box) const {
  for (int i = 0; i < kAxes; ++i) {
    box[i].end = std::min(box[i].end, input_.axes[i].positions(phase.index[i]));
  }
  return box;
}

double SparseBlocks::list(const Box& box, const void* input, std::byte* scratch) const {
  constexpr int64_t kSampleStep = 5;
  Chunk* const table = table_.in(scratch);
  std::fill_n(table, pixels_, blank_at(table));
  int64_t seen = 0;
  int64_t marked = 0;
  for (const PhaseTerms& phase : phases_) {
    const Box positions = positions_in(phase, box);
    const int64_t pixels = volume(extents_of(positions));
    if (pixels == 0) continue;
    for (const Term& term : phase.terms) {
      const Chunk* chunks = table + term.first_row * pixels_;
      list_term(term, positions, input, table + term.first_row * pixels_);
      for (int64_t left = term.words.size(); left > 0; left -= chunk_inputs_, chunks += pixels_) {
        for (int64_t i = (chunks - table) / pixels_ % kSampleStep; i < pixels; i += kSampleStep) {
          seen += std::min(left, chunk_inputs_);
          marked += std::popcount(chunks[i].mask);
        }
      }
    }
  }
  return static_cast<double>(marked) / static_cast<double>(std::max<int64_t>(seen, 1));
}

// Padding is chunks with nothing in them.
void SparseBlocks::list_term(const Term& term, const Box& box, const void* input,
                             Chunk* chunks) const {
  const ListKernel& list = list_by_words_[term.words.size()];
  const Point extents = extents_of(box);
  Box inside;
  int64_t offset = term.words.begin;
  for (int i = 0; i < kAxes; ++i) {
    inside[i] = input_.axes[i].positions_inside(box[i], term.tap[i]);
    offset += input_.tap_offset(i, term.tap[i]);
  }
  if (extents_of(inside) != extents) {
    std::fill_n(chunks, ceil_div(term.words.size(), chunk_inputs_) * pixels_, blank_at(chunks));
  }
  const Strides from = input_.output_strides();
  const Strides to = Strides::dense(extents, 1);
  for_each_row(inside, kEveryRow, [&](const Point& row) {
    list({moved(input, (offset + from.offset(row, 0)) * kFloatBytes), chunks + to.offset(row, 0),
          inside[kWidth].size()});
  });
}

void SparseBlocks::compute(const Box& box, Weights weights, const ConvBlock& output,
                           Stretch upcoming) const {
  const int64_t channels = output.channels.size();
  Work work{multiply_by_channels_[channels], output, weights, round_up(channels, lanes_)};
  work.call.next_input = Prefetch::of(upcoming, (rows_ - 1) * volume(extents_of(box)));
  output_.open(output);
  for (const PhaseTerms& phase : phases_) compute_phase(work, phase, positions_in(phase, box));
  output_.close(output);
}

void SparseBlocks::compute_phase(Work& work, const PhaseTerms& phase, const Box& box) const {
  const int64_t pixels = volume(extents_of(box));
  if (pixels == 0) return;
  std::byte* const scratch = work.output.scratch;
  const Word* const weights = work.weights.own;
  const auto [whole_panels, last_width] = std::div(work.pixel_floats, width_);
  const int64_t pace = prefetch_pace(chunk_inputs_ * width_ * kFloatBytes, pixels);
  SparseArguments& call = work.call;
  call.resume = 0;
  call.partial = partial_.in(scratch);
  bool is_first_part = true;
  for (const Term& term : phase.terms) {
    const bool is_last = &term == &phase.terms.back();
    const int64_t end = term.weight_row + term.words.size();
    call.chunks = table_.in(scratch) + term.first_row * pixels_;
    for (int64_t row = term.weight_row; row < end; row += chunk_inputs_, call.chunks += pixels_) {
      const bool ends_term = row + chunk_inputs_ >= end;
      call.weights = weights + row * width_;
      call.last_weights = weights + whole_panels * depth_ * width_ + row * last_width;
      call.next_weights = {!ends_term ? call.weights + chunk_inputs_ * width_
                           : is_last  ? work.weights.next
                                      : weights + (&term + 1)->weight_row * width_,
                           pace};
      if (ends_term && is_last && !totals_) return finish(work, phase, box);
      call.pixels = pixels;
      call.finish = 0;
      work.multiply(call);
      call.resume = 1;
    }
    if (!totals_ || !term.ends_part) continue;
    float* const totals = totals_->add(call.partial, {0, pixels * work.pixel_floats},
                                       std::exchange(is_first_part, false), scratch);
    call.resume = is_last ? 1 : 0;
    if (is_last) call.partial = totals;
  }
  call.chunks = table_.in(scratch);  // Nothing is left to add.
  finish(work, phase, box);
}

// Adds the call's chunks, and ends in the epilogue.
void SparseBlocks::finish(Work& work, const PhaseTerms& phase, const Box& box) const {
  TensorPointers tensors;
  SparseArguments& call = work.call;
  call.tensors = tensors.data();
  call.pixels = box[kWidth].size();
  call.finish = 1;
  for_each_row(box, kEveryRow, [&](Point pixel) {
    for (int i = 0; i < kAxes; ++i) pixel[i] = pixel[i] * input_.axes[i].phases + phase.index[i];
    output_.locate(work.output, pixel, tensors);
    work.multiply(call);
    call.chunks += call.pixels;
    call.partial += call.pixels * work.pixel_floats;
  });
  call.tensors = nullptr;
}

}  // namespace tilefold::impl::conv
