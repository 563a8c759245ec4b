#include "kernels/copy.hpp"

#include <bit>
#include <cstring>
#include <optional>

#include "base/arithmetic.hpp"

namespace tilefold::impl {
namespace {

using jit::Address;
using jit::Builder;
using jit::Int;
using jit::Lanes;
using jit::Vec;
using CopyKernel = jit::Kernel<CopyArguments>;

RunStrides in_bytes(RunStrides strides) {
  const int64_t size = size_of(strides.type);
  return {strides.pixel * size, strides.channel * size, strides.row * size, strides.type};
}

bool keeps_bits(RunStrides from, RunStrides to, Conversion conversion) {
  return conversion == Conversion::value && from.type == to.type;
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

// Turns rows of `columns` lanes into their columns, a row for each.
void transpose(Builder& k, std::vector<std::optional<Vec>>& square, int columns) {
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
}

class CopyWriter {
 public:
  CopyWriter(const Target& target, int64_t channels, RunStrides from, RunStrides to,
             Conversion conversion)
      : k_(target),
        channels_(channels),
        from_(in_bytes(from)),
        to_(in_bytes(to)),
        conversion_(conversion) {}

  // A vector at a time where the channels are contiguous on both sides, else an element at a time.
  CopyKernel plain() {
    const bool contiguous =
        from_.channel == size_of(from_.type) && to_.channel == size_of(to_.type);
    if (contiguous) join_into_words();
    const int width = contiguous ? k_.lanes() : 1;
    const int64_t at_once = int64_t{4} * width;
    // The hardware does not follow short stretches that are far apart.
    constexpr int64_t kPixelsAhead = 16;
    const bool is_sparse = contiguous && from_.pixel > 2 * channels_ * from_.channel;
    const auto copy = [&](const Cursor& cursor, int64_t count) {
      for (int64_t i = 0; i < count; i += width) {
        const int lanes = static_cast<int>(std::min<int64_t>(width, count - i));
        const Address from = cursor.from + i * from_.channel;
        if (is_sparse && i * from_.channel % kLineBytes == 0)
          k_.prefetch_l2(from + kPixelsAhead * from_.pixel);
        store(cursor.to + i * to_.channel, adjusted(load(from, lanes), cursor, i, lanes), lanes);
      }
      next_channels(cursor, count);
    };
    for_each_row(first(), [&](const Cursor& pixel) {
      k_.repeat(k_.argument(offsetof(CopyArguments, count)), [&] {
        const Cursor cursor = fork(pixel);
        k_.repeat(channels_ / at_once, [&] { copy(cursor, at_once); });
        copy(cursor, channels_ % at_once);
        advance(pixel, from_.pixel, to_.pixel);
      });
    });
    return CopyKernel(k_);
  }

  // Pixels are innermost, so that the channels-first side is touched in long runs.
  CopyKernel transposing(int pixels) {
    const Cursor channel = first();
    k_.for_each_vector(channels_, [&](int count) {
      for_each_row(channel, [&](const Cursor& cursor) {
        // The first turn does the bulk and the second the tail, with the same code.
        const Int steps = k_.argument(offsetof(CopyArguments, count));
        k_.repeat(2, [&] {
          k_.repeat(steps, [&] { transpose_square(cursor, count, pixels); });
          k_.advance(steps, k_.argument(offsetof(CopyArguments, tail)));
          k_.advance(cursor.from,
                     k_.scaled(k_.argument(offsetof(CopyArguments, shift)), from_.pixel));
          k_.advance(cursor.to, k_.scaled(k_.argument(offsetof(CopyArguments, shift)), to_.pixel));
        });
      });
      next_channels(channel, count);
    });
    return CopyKernel(k_);
  }

 private:
  // A source and a target that move together.
  struct Cursor {
    Int from;
    Int to;
    Int offsets;
  };

  bool has_offsets() const { return conversion_ == Conversion::add_offset; }

  Cursor first() {
    return {k_.argument(offsetof(CopyArguments, from)), k_.argument(offsetof(CopyArguments, to)),
            has_offsets() ? k_.argument(offsetof(CopyArguments, offsets)) : Int{}};
  }

  // Only a cursor that moves along the channels needs offsets of its own.
  Cursor fork(const Cursor& cursor, bool moves_channels = true) {
    return {k_.pointer(cursor.from + 0), k_.pointer(cursor.to + 0),
            has_offsets() && moves_channels ? k_.pointer(cursor.offsets + 0) : cursor.offsets};
  }

  void advance(const Cursor& cursor, int64_t from_bytes, int64_t to_bytes) {
    k_.advance(cursor.from, from_bytes);
    k_.advance(cursor.to, to_bytes);
  }

  void next_channels(const Cursor& cursor, int64_t count) {
    advance(cursor, count * from_.channel, count * to_.channel);
    if (has_offsets()) k_.advance(cursor.offsets, count * size_of(Type::s32));
  }

  // Calls `body` with a cursor of its own for each row.
  void for_each_row(const Cursor& start, const std::function<void(const Cursor&)>& body) {
    const Cursor row = fork(start, false);
    k_.repeat(k_.argument(offsetof(CopyArguments, rows)), [&] {
      body(fork(row, false));
      advance(row, from_.row, to_.row);
    });
  }

  bool converts() const { return conversion_ == Conversion::value && from_.type != to_.type; }

  // Elements that keep their size fill the lanes, several to each.
  void join_into_words() {
    const int64_t bytes = channels_ * size_of(from_.type);
    if (converts() || has_offsets() || bytes % kFloatBytes != 0) return;
    channels_ = bytes / kFloatBytes;
    from_.type = to_.type = Type::f32;
    from_.channel = to_.channel = kFloatBytes;
  }

  Vec load(Address address, int count) {
    return converts() ? k_.load(address, count, from_.type)
                      : k_.load_bits(address, count, from_.type);
  }

  void store(Address address, Vec value, int count) {
    converts() ? k_.store(address, value, count, to_.type)
               : k_.store_bits(address, value, count, to_.type);
  }

  // Of a vector with channels in its lanes.
  Vec adjusted(Vec value, const Cursor& cursor, int64_t channel, int count) {
    if (conversion_ == Conversion::unsign) return bit_xor(value, k_.constant_bits(0x80808080));
    if (!has_offsets()) return value;
    return bit_add(value, k_.operand(cursor.offsets + channel * size_of(Type::s32), count));
  }

  // What comes next of each channel. Channels that lie close together, as the taps of weights do,
  // are one short stretch, and then it is a later row that comes next.
  void prefetch_planar(Int start, RunStrides planar, int64_t channels) {
    constexpr int64_t kRowsAhead = 4;
    if (planar.channel > 0 && planar.channel <= kLineBytes) {
      for (int64_t i = 0; i < channels * planar.channel; i += kLineBytes) {
        k_.prefetch_l2(start + (i + kRowsAhead * planar.row));
      }
      return;
    }
    for (int64_t i = 0; i < channels; ++i)
      k_.prefetch_l1(start + (i * planar.channel + kLineBytes));
  }

  void transpose_square(const Cursor& cursor, int channels, int pixels) {
    const bool gathers = to_.channel == size_of(to_.type);
    const int rows = gathers ? channels : pixels;
    const int columns = gathers ? pixels : channels;
    prefetch_planar(gathers ? cursor.from : cursor.to, gathers ? from_ : to_, channels);
    std::vector<std::optional<Vec>> square(k_.lanes());
    for (int i = 0; i < rows; ++i) {
      const Vec row = load(cursor.from + i * (gathers ? from_.channel : from_.pixel), columns);
      square[i] = gathers ? row : adjusted(row, cursor, 0, channels);
    }
    transpose(k_, square, columns);
    for (int i = 0; i < columns; ++i) {
      if (const std::optional<Vec> row = square[i]) {
        store(cursor.to + i * (gathers ? to_.pixel : to_.channel),
              gathers ? adjusted(*row, cursor, 0, channels) : *row, rows);
      }
    }
    advance(cursor, pixels * from_.pixel, pixels * to_.pixel);
  }

  Builder k_;
  int64_t channels_;
  RunStrides from_;  // In bytes.
  RunStrides to_;
  Conversion conversion_;
};

RunStrides within_block(RunStrides strides) {
  return {strides.pixel, strides.block > 1 ? 1 : strides.channel, strides.row, strides.type};
}

int64_t left_in_block(RunStrides strides, int64_t channel) {
  return strides.block > 1 ? strides.block - (channel & (strides.block - 1)) : kHuge;
}

int64_t channel_bytes(RunStrides strides, int64_t channel) {
  const int64_t blocks = quotient(channel, strides.block);
  return (blocks * strides.channel + channel - blocks * strides.block) * size_of(strides.type);
}

}  // namespace

Copier::Copier(const Target& target, int64_t channels, RunStrides from, RunStrides to,
               int64_t usual_pixels, Conversion conversion)
    : channels_(channels), from_(from), to_(to) {
  if (from.block > 1 || to.block > 1) {
    const int64_t most = std::min({channels, left_in_block(from, 0), left_in_block(to, 0)});
    for (int64_t count = 1; count <= most; count *= 2) {
      parts_.emplace_back(target, count, within_block(from), within_block(to), usual_pixels,
                          conversion);
    }
    return;
  }
  if (channels == 1) from.channel = to.channel = 1;
  const bool contiguous = from.channel == 1 && to.channel == 1;
  if (contiguous && from.pixel == channels && to.pixel == channels &&
      keeps_bits(from, to, conversion))
    return;
  const auto writer = [&] { return CopyWriter(target, channels, from, to, conversion); };
  if (!contiguous &&
      ((from.pixel == 1 && to.channel == 1) || (from.channel == 1 && to.pixel == 1))) {
    constexpr int kShortRun = 4;
    const int widest = static_cast<int>(std::min<int64_t>(usual_pixels, target.lanes));
    if (widest > 1) steps_.push_back({widest, writer().transposing(widest)});
    if (widest > kShortRun) steps_.push_back({kShortRun, writer().transposing(kShortRun)});
  }
  steps_.push_back({1, writer().plain()});
}

void Copier::operator()(const void* from, void* to, int64_t pixels, int64_t rows, int64_t first,
                        const int32_t* offsets) const {
  if (!parts_.empty()) return copy_blocks(from, to, pixels, rows, first, offsets);
  for (const Step& step : steps_) {
    if (step.pixels > pixels) continue;
    const int64_t rest = pixels % step.pixels;
    return step.kernel({from, to, offsets != nullptr ? offsets + first : nullptr,
                        pixels / step.pixels, rows, rest > 0 ? 1 : 0, rest - step.pixels});
  }
  const int64_t size = size_of(from_.type);
  for (int64_t row = 0; pixels > 0 && row < rows; ++row) {
    std::memcpy(moved(to, row * to_.row * size), moved(from, row * from_.row * size),
                pixels * channels_ * size);
  }
}

void Copier::copy_blocks(const void* from, void* to, int64_t pixels, int64_t rows, int64_t first,
                         const int32_t* offsets) const {
  const int64_t end = first + channels_;
  for (int64_t channel = first; channel < end;) {
    const auto most = static_cast<uint64_t>(
        std::min({end - channel, left_in_block(from_, channel), left_in_block(to_, channel)}));
    parts_[std::bit_width(most) - 1](
        moved(from, channel_bytes(from_, channel) - channel_bytes(from_, first)),
        moved(to, channel_bytes(to_, channel) - channel_bytes(to_, first)), pixels, rows, channel,
        offsets);
    channel += static_cast<int64_t>(std::bit_floor(most));
  }
}

}  // namespace tilefold::impl
