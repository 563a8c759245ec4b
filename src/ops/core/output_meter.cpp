#include "ops/core/output_meter.hpp"

#include <atomic>
#include <optional>
#include <utility>

namespace tilefold::impl {

OutputMeter::OutputMeter(const Call& call, bool prefetches, const Target& target, Scratch& scratch)
    : cut(call.output.shape),
      pieces(call.output, cut.channels, prefetches, target, scratch.each),
      written(scratch.shared.add<int64_t>(cut.count())) {
  if (!call.moments || !call.moments->is_like(Tensor::dense(nullptr, cut.table_shape()))) {
    refuse("the table of moments must be dense f32 of shape ", cut.table_shape());
  }
}

OutputTally::OutputTally(const OutputMeter& meter, const Call& call, std::byte* shared)
    : meter_(meter),
      output_(call.output.data),
      table_(static_cast<float*>(call.moments ? call.moments->data : nullptr)),
      written_(meter.written.in(shared)) {
  std::fill_n(written_, meter.cut.count(), 0);
}

// Short rows that share a piece are added to it at once, since an atomic addition is slow. A
// complete piece waits until the next is known, so that it can prefetch that.
void OutputTally::add(const OutputBlock& block, const Point& extents, const Point& every) const {
  const PieceCut& cut = meter_.cut;
  const Point corner = corner_of(block.box);
  int64_t current = 0;
  int64_t pixels = 0;
  std::optional<int64_t> waiting;
  const auto flush = [&] {
    if (pixels == 0 || !completes(current, std::exchange(pixels, 0) * block.channels.size()))
      return;
    if (waiting) measure(*waiting, current, block.scratch);
    waiting = current;
  };
  for_each_row(at_origin(block.box), kEveryRow, [&](const Point& row) {
    int64_t pixel = 0;
    for (int i = 0; i < kAxes; ++i) pixel = pixel * extents[i] + corner[i] + row[i] * every[i];
    for (int64_t left = block.box[kWidth].size(); left > 0;) {
      const int64_t sample = quotient(pixel, cut.pixels);
      const int64_t within = pixel - sample * cut.pixels;
      const int64_t piece = sample * cut.pieces + within / PieceCut::kPixels;
      const int64_t taken =
          std::min(left, ceil_div(cut.pixels_of(piece).end - within, every[kWidth]));
      if (piece != current) flush();
      current = piece;
      pixels += taken;
      left -= taken;
      pixel += taken * every[kWidth];
    }
  });
  flush();
  if (waiting) measure(*waiting, *waiting, block.scratch);
}

bool OutputTally::completes(int64_t piece, int64_t values) const {
  const int64_t before =
      std::atomic_ref(written_[piece]).fetch_add(values, std::memory_order_acq_rel);
  return before + values == meter_.cut.pixels_of(piece).size() * meter_.cut.channels;
}

void OutputTally::measure(int64_t piece, int64_t next, std::byte* own) const {
  const PieceCut& cut = meter_.cut;
  for (int64_t band = 0; band < cut.bands(); ++band) {
    const Range channels = cut.channels_of(band);
    meter_.pieces.measure(output_, piece, next, channels,
                          table_ + cut.table_offset(piece) + channels.begin, own);
  }
}

}  // namespace tilefold::impl
