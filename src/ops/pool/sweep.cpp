#include "ops/pool/sweep.hpp"

#include <cmath>

namespace tilefold::impl::pool {
namespace {

constexpr int64_t kMostUnrolledRows = 16;
constexpr int64_t kMostUnrolledColumns = 5;

Range unrolled_taps(const Walk& walk, int64_t most) {
  const Range taps = walk.usual_taps();
  return taps.end - 1 <= most ? taps : Range{};
}

// These two map a number of taps to its index in the table of kernels, and back. The index after
// those of the unrolled numbers stands for any other.
int64_t variant_of(int64_t taps, Range unrolled) {
  return unrolled.contains(taps) ? taps - unrolled.begin : unrolled.size();
}

int64_t taps_of(int64_t variant, Range unrolled) {
  return variant < unrolled.size() ? unrolled.begin + variant : PoolAxis::kAnyTaps;
}

// Gives how many of a window's taps the next result's window reads too.
int64_t shared_taps(const Walk& walk, int64_t taps) {
  return walk.tap_step() == 1 && walk.step() > 0 ? std::max<int64_t>(taps - walk.step(), 0) : 0;
}

}  // namespace

Sweep::Sweep(Fold fold, const Walks& walks, const Layout& layout, ChannelCut panels,
             const Target& target)
    : fold_(fold),
      walks_(walks),
      source_(layout.source),
      places_(layout.places),
      image_(Strides::dense(layout.image, 1)),
      row_taps_(unrolled_taps(walks[kHeight], kMostUnrolledRows)),
      column_taps_(unrolled_taps(walks[kWidth], kMostUnrolledColumns)) {
  image_.pixel[kBatch] = 0;
  PoolWindow window{.fold = fold, .type = source_.type, .lanes = layout.lanes};
  if (has_vector_blocks(source_, target)) {
    window.channel_stride = source_.channel / source_.block;
  }
  for (int axis = kDepth; axis < kAxes; ++axis) {
    const auto step_of = [&](int64_t sources, int64_t pixels) {
      return PoolStep{sources * source_.pixel[axis] * size_of(source_.type),
                      sources * places_.pixel[axis] * kFloatBytes,
                      static_cast<uint32_t>(pixels) * static_cast<uint32_t>(image_.pixel[axis])};
    };
    const Walk& walk = walks[axis];
    window.axes[axis - kDepth] = {
        .tap = step_of(walk.tap_step(), walk.tap_step()),
        .result = step_of(walk.step(), fold == Fold::routed_sum ? walk.period() : walk.step()),
        .most_taps = walk.usual_taps().end - 1};
  }
  if (walks[kDepth].usual_taps().end == 2) window.axes[0].taps = 1;

  Epilogue epilogue = layout.epilogue;
  for (Epilogue::Access& tensor : epilogue.tensors) {
    tensor.row *= walks[kHeight].period();
    tensor.column *= walks[kWidth].period();
  }
  int64_t in_word = 1;
  if (layout.lanes == PoolLanes::packed) {
    in_word = kFloatBytes / size_of(source_.type);
    Epilogue::Access& output = epilogue.tensors[0];
    output = {output.row / in_word, output.column / in_word, output.channel};
  }
  kernels_ = BySize<Kernels>(panels.total, panels.size, [&](int64_t channels) {
    window.channels = channels / in_word;
    return generate(window, epilogue, target);
  });

  constexpr int64_t kMostLoadsInPiece = 1 << 26;
  int64_t windows = kMostLoadsInPiece / ceil_div(panels.size, target.lanes);
  for (int axis = kDepth; axis < kAxes; ++axis) windows /= walks[axis].usual_taps().end - 1;
  piece_rows_ = std::max<int64_t>(static_cast<int64_t>(std::sqrt(windows)), 1);
  piece_columns_ = piece_rows_;
}

Sweep::Kernels Sweep::generate(PoolWindow window, const Epilogue& epilogue,
                               const Target& target) const {
  auto& [sheets, rows, columns] = window.axes;
  Kernels kernels;
  for (int64_t i = 0; i <= row_taps_.size(); ++i) {
    for (int64_t j = 0; j <= column_taps_.size(); ++j) {
      rows.taps = taps_of(i, row_taps_);
      columns.taps = taps_of(j, column_taps_);
      rows.shared_taps = shared_taps(walks_[kHeight], rows.taps);
      columns.shared_taps = shared_taps(walks_[kWidth], columns.taps);
      if (!can_share_rows(target, window, epilogue)) rows.shared_taps = 0;
      kernels.push_back(generate_pool(target, window, epilogue));
    }
  }
  sheets.taps = rows.shared_taps = 0;
  kernels.push_back(generate_pool(target, window, epilogue));
  return kernels;
}

void Sweep::fold(const Kernels& kernels, const Runs& runs, const Patch& source, const Patch& places,
                 void* const* tensors) const {
  const auto& [batch, sheets, rows, columns] = runs;
  PoolArguments arguments{.tensors = tensors,
                          .rows = rows.count,
                          .columns = columns.count,
                          .later_taps = {sheets.taps - 1, rows.taps - 1, columns.taps - 1}};
  if (sheets.taps == 0 || rows.taps == 0 || columns.taps == 0) return kernels.back()(arguments);

  const Point first{batch.source, sheets.source, rows.source, columns.source};
  arguments.source = source.at(source_, first);
  if (fold_ == Fold::mean) {
    double divisor = 1;
    for (int axis = kDepth; axis < kAxes; ++axis) {
      divisor *= static_cast<double>(runs[axis].counted);
    }
    arguments.divisor = static_cast<float>(divisor);
  } else if (fold_ == Fold::place_of_max) {
    arguments.place = static_cast<uint32_t>(image_.offset(first, 0));
  } else if (fold_ == Fold::routed_sum) {
    arguments.places = places.at(places_, first);
    arguments.place =
        static_cast<uint32_t>(image_.offset({0, sheets.first, rows.first, columns.first}, 0));
  }
  kernels[variant_of(rows.taps, row_taps_) * (column_taps_.size() + 1) +
          variant_of(columns.taps, column_taps_)](arguments);
}

}  // namespace tilefold::impl::pool
