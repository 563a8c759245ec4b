#include "kernels/copy.hpp"

#include <cstring>

#include <optional>

#include "base/arithmetic.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Lanes;
using jit::Vec;
using CopyKernel = jit::Kernel<CopyArguments>;

// A source and a target that move together.
struct Cursor {
  Int from;
  Int to;

  static Cursor from_arguments(Builder& k) {
    return {k.argument(offsetof(CopyArguments, from)), k.argument(offsetof(CopyArguments, to))};
  }
  Cursor fork(Builder& k) const { return {k.pointer(from + 0), k.pointer(to + 0)}; }
  void advance(Builder& k, int64_t from_floats, int64_t to_floats) const {
    k.advance(from, from_floats * kFloatBytes);
    k.advance(to, to_floats * kFloatBytes);
  }
};

Int count_argument(Builder& k) { return k.argument(offsetof(CopyArguments, count)); }

// Calls `body` with a cursor of its own for each row.
void for_each_row(Builder& k, const Cursor& first, RunStrides from, RunStrides to,
                  const std::function<void(const Cursor&)>& body) {
  const Cursor row = first.fork(k);
  k.repeat(k.argument(offsetof(CopyArguments, rows)), [&] {
    body(row.fork(k));
    row.advance(k, from.row, to.row);
  });
}

// A vector at a time where the channels are contiguous on both sides, else a float at a time.
CopyKernel generate_plain(const Target& target, int64_t channels, RunStrides from, RunStrides to) {
  Builder k(target);
  const int width = from.channel == 1 && to.channel == 1 ? k.lanes() : 1;
  const int64_t at_once = int64_t{4} * width;
  // The hardware does not follow short stretches that are far apart.
  constexpr int64_t kPixelsAhead = 16;
  const bool is_sparse = width > 1 && from.pixel > 2 * channels;
  const auto copy = [&](const Cursor& cursor, int64_t count) {
    for (int64_t i = 0; i < count; i += width) {
      const int lanes = static_cast<int>(std::min<int64_t>(width, count - i));
      if (is_sparse && i % kLineFloats == 0) {
        k.prefetch_l2(cursor.from + (i + kPixelsAhead * from.pixel) * kFloatBytes);
      }
      const Vec value = k.load(cursor.from + i * from.channel * kFloatBytes, lanes);
      k.store(cursor.to + i * to.channel * kFloatBytes, value, lanes);
    }
    cursor.advance(k, count * from.channel, count * to.channel);
  };
  for_each_row(k, Cursor::from_arguments(k), from, to, [&](const Cursor& pixel) {
    k.repeat(count_argument(k), [&] {
      const Cursor cursor = pixel.fork(k);
      k.repeat(channels / at_once, [&] { copy(cursor, at_once); });
      copy(cursor, channels % at_once);
      pixel.advance(k, from.pixel, to.pixel);
    });
  });
  return CopyKernel(k);
}

// Half of one stage of a transposition, between rows that are `distance` apart. The first two
// stages unzip within quads and the later ones exchange blocks: each is one instruction on x86.
Lanes transposition_pattern(int lanes, int distance, int half) {
  Lanes pattern{};
  for (int i = 0; i < lanes; ++i) {
    pattern[i] = distance < 4
                     ? (i & 2) / 2 * lanes + i / 4 * 4 + (i & 1) * 2 + half
                     : (i & distance) / distance * lanes + (i & ~distance) + half * distance;
  }
  return pattern;
}

// Reads `rows` rows of `columns` floats and writes their columns as rows.
void transpose(Builder& k, const Cursor& cursor, int64_t from_stride, int64_t to_stride, int rows,
               int columns) {
  std::vector<std::optional<Vec>> square(k.lanes());
  for (int i = 0; i < rows; ++i) {
    square[i] = k.load(cursor.from + i * from_stride * kFloatBytes, columns);
  }
  for (int distance = 1; distance < k.lanes(); distance *= 2) {
    for (int i = 0; i < k.lanes(); ++i) {
      const std::optional<Vec> a = square[i];
      // Row i goes on to feed the outputs that agree with it in the bits done so far.
      if ((i & distance) != 0 || !a || i % distance >= columns) continue;
      const Vec b = square[i + distance].value_or(*a);
      square[i] = k.shuffle(*a, b, transposition_pattern(k.lanes(), distance, 0));
      if (i % distance + distance >= columns) continue;
      square[i + distance] = k.shuffle(*a, b, transposition_pattern(k.lanes(), distance, 1));
    }
  }
  for (int i = 0; i < columns; ++i) {
    if (const std::optional<Vec> row = square[i]) {
      k.store(cursor.to + i * to_stride * kFloatBytes, *row, rows);
    }
  }
}

// What comes next of each channel. Channels that lie close together, as the taps of weights do, are
// one short stretch, and then it is a later row that comes next.
void prefetch_planar(Builder& k, Int start, RunStrides planar, int64_t channels) {
  constexpr int64_t kRowsAhead = 4;
  if (planar.channel > 0 && planar.channel <= kLineFloats) {
    for (int64_t i = 0; i < channels * planar.channel; i += kLineFloats) {
      k.prefetch_l2(start + (i + kRowsAhead * planar.row) * kFloatBytes);
    }
    return;
  }
  for (int64_t i = 0; i < channels; ++i) {
    k.prefetch_l1(start + (i * planar.channel + kLineFloats) * kFloatBytes);
  }
}

// Pixels are innermost, so that the channels-first side is touched in long runs.
CopyKernel generate_transposing(const Target& target, int64_t channels, RunStrides from,
                                RunStrides to, int pixels) {
  Builder k(target);
  const Cursor channel = Cursor::from_arguments(k);
  const auto step = [&](const Cursor& cursor, int count) {
    const bool gathers = to.channel == 1;
    prefetch_planar(k, gathers ? cursor.from : cursor.to, gathers ? from : to, count);
    if (gathers) {
      transpose(k, cursor, from.channel, to.pixel, count, pixels);
    } else {
      transpose(k, cursor, from.pixel, to.channel, pixels, count);
    }
    cursor.advance(k, pixels * from.pixel, pixels * to.pixel);
  };
  const auto next_channels = [&](int count) {
    for_each_row(k, channel, from, to, [&](const Cursor& cursor) {
      // The first turn does the bulk and the second the tail, with the same code.
      const Int steps = count_argument(k);
      k.repeat(2, [&] {
        k.repeat(steps, [&] { step(cursor, count); });
        k.advance(steps, k.argument(offsetof(CopyArguments, tail)));
        const Int shift = k.argument(offsetof(CopyArguments, shift));
        k.advance(cursor.from, k.scaled(shift, from.pixel * kFloatBytes));
        k.advance(cursor.to, k.scaled(shift, to.pixel * kFloatBytes));
      });
    });
    channel.advance(k, count * from.channel, count * to.channel);
  };
  k.for_each_vector(channels, next_channels);
  return CopyKernel(k);
}

}  // namespace

Copier::Copier(const Target& target, int64_t channels, RunStrides from, RunStrides to,
               int64_t usual_pixels)
    : channels_(channels), from_(from), to_(to) {
  if (channels == 1) from.channel = to.channel = 1;
  const bool contiguous = from.channel == 1 && to.channel == 1;
  if (contiguous && from.pixel == channels && to.pixel == channels) return;
  if (!contiguous &&
      ((from.pixel == 1 && to.channel == 1) || (from.channel == 1 && to.pixel == 1))) {
    constexpr int kShortRun = 4;
    const int widest = static_cast<int>(std::min<int64_t>(usual_pixels, target.lanes));
    if (widest > 1) {
      steps_.push_back({widest, generate_transposing(target, channels, from, to, widest)});
    }
    if (widest > kShortRun) {
      steps_.push_back({kShortRun, generate_transposing(target, channels, from, to, kShortRun)});
    }
  }
  steps_.push_back({1, generate_plain(target, channels, from, to)});
}

void Copier::operator()(const float* from, float* to, int64_t pixels, int64_t rows) const {
  for (const Step& step : steps_) {
    if (step.pixels > pixels) continue;
    const int64_t rest = pixels % step.pixels;
    return step.kernel(
        {from, to, pixels / step.pixels, rows, rest > 0 ? 1 : 0, rest - step.pixels});
  }
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(static_cast<void*>(to + row * to_.row),
                static_cast<const void*>(from + row * from_.row),
                pixels * channels_ * sizeof(float));
  }
}

}  // namespace tilefold::impl
