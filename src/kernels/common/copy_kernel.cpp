#include "kernels/common/copy_kernel.hpp"

#include <span>
#include <utility>

#include "kernels/common/transpose.hpp"

namespace tilefold::impl {
namespace {

using jit::Address;
using jit::Builder;
using jit::Int;
using jit::Vec;

RunStrides in_bytes(RunStrides strides) {
  const int64_t size = size_of(strides.type);
  return {strides.pixel * size, strides.channel * size, strides.row * size, strides.type};
}

class CopyWriter {
 public:
  CopyWriter(const Target& target, const CopySpec& spec) : k_(target), spec_(spec) {
    const RunStrides from = in_bytes(spec.from);
    const RunStrides to = in_bytes(spec.to);
    const RunStrides table = in_bytes(spec.has_offsets() ? RunStrides{} : spec.rescaling.strides);
    channel_ = {from.channel, to.channel, table.channel};
    pixel_ = {from.pixel, to.pixel, table.pixel};
    row_ = {from.row, to.row, table.row};
  }

  // It copies a vector at a time where the channels are contiguous on both sides, else an element
  // at a time. The tail is a number of single pixels.
  CopyKernel plain(int pixels) {
    const int64_t at_once = 4 * spec_.width(k_.lanes());
    const int64_t turns = (spec_.channels - 1) / at_once;
    for_each_row([&](const Cursor& cursor) {
      const auto copy_pixels = [&](size_t field, int count) {
        k_.repeat(k_.argument(field), [&] {
          k_.repeat(turns, [&] {
            copy_channels(cursor, {}, at_once, false);
            advance(cursor, channel_ * at_once);
          });
          for (int i = 0; i < count; ++i) {
            copy_channels(cursor, pixel_ * i, spec_.channels - turns * at_once, true);
          }
          advance(cursor, pixel_ * count - channel_ * (turns * at_once));
        });
      };
      copy_pixels(offsetof(CopyArguments, count), pixels);
      if (pixels > 1) copy_pixels(offsetof(CopyArguments, tail), 1);
    });
    return CopyKernel(k_);
  }

  // Pixels are innermost, so that the channels-first side is touched in long runs.
  CopyKernel transposing(int pixels) {
    const int per_word = gathers() ? spec_.per_word() : 1;
    const int most = k_.lanes() * per_word;
    // The channels that padding follows need code of their own, even if they fill a vector.
    const int64_t turns = (spec_.channels - (spec_.padding > 0 ? 1 : 0)) / most;
    k_.repeat(turns, [&] { transpose_channels(most, pixels, false); });
    const int rest = static_cast<int>(spec_.channels - turns * most);
    const int odd = rest > k_.lanes() ? rest % per_word : 0;
    if (rest > 0) transpose_channels(rest - odd, pixels, odd == 0);
    if (odd > 0) transpose_channels(odd, pixels, true);
    return CopyKernel(k_);
  }

 private:
  // Pointers that move together, and how many bytes they move.
  struct Cursor {
    Int from;
    Int to;
    Int table;
  };

  struct Stride {
    int64_t from = 0;
    int64_t to = 0;
    int64_t table = 0;

    Stride operator*(int64_t count) const { return {from * count, to * count, table * count}; }
    Stride operator-(Stride b) const { return {from - b.from, to - b.to, table - b.table}; }
  };

  bool gathers() const { return spec_.to.channel == 1; }

  Cursor first() {
    return {k_.argument(offsetof(CopyArguments, from)), k_.argument(offsetof(CopyArguments, to)),
            spec_.has_table() ? k_.argument(offsetof(CopyArguments, table)) : Int{}};
  }

  void advance(const Cursor& cursor, Stride stride) {
    k_.advance(cursor.from, stride.from);
    k_.advance(cursor.to, stride.to);
    k_.advance(cursor.table, stride.table);
  }

  // Calls `body` with a cursor of its own for each row.
  void for_each_row(const std::function<void(const Cursor&)>& body) {
    const Cursor row = first();
    k_.repeat(k_.argument(offsetof(CopyArguments, rows)), [&] {
      body({k_.pointer(row.from + 0), k_.pointer(row.to + 0),
            spec_.has_table() ? k_.pointer(row.table + 0) : Int{}});
      advance(row, row_);
    });
  }

  Vec load(Address address, int count) {
    return spec_.converts() ? k_.load(address, count, spec_.from.type)
                            : k_.load_bits(address, count, spec_.from.type);
  }

  // The padding follows a pixel's last channels, and as much as fits goes in the same store.
  void store(Address address, Vec value, int count, bool is_last = false) {
    const int64_t total = count + (is_last ? spec_.padding : 0);
    if (total > count) value = keep_lanes(value, count);
    for (int64_t i = 0; i < total; i += k_.lanes(), value = k_.constant(0)) {
      const Address at = address + i * channel_.to;
      const int lanes = int(std::min<int64_t>(total - i, k_.lanes()));
      spec_.converts() ? k_.store(at, value, lanes, spec_.to.type)
                       : k_.store_bits(at, value, lanes, spec_.to.type);
    }
  }

  Vec unsigned_if_asked(Vec value) {
    return spec_.conversion == Conversion::flip_sign ? bit_xor(value, k_.constant_bits(0x80808080))
                                                     : value;
  }

  // The vectors' `count` lanes are `lane` bytes apart in the table, and the vectors `next`.
  void apply_table(std::span<Vec> vectors, Address table, int count, int64_t lane, int64_t next) {
    const auto apply = [&](jit::Op op, Address terms) {
      Vec term;
      for (int64_t i = 0; i < std::ssize(vectors); ++i) {
        if (i == 0 || next != 0) {
          term = lane == 0 ? k_.broadcast(terms + i * next) : k_.load(terms + i * next, count);
        }
        vectors[i] = k_.compute(op, {vectors[i], term});
      }
    };
    if (spec_.has_offsets()) apply(jit::Op::bit_add, table);
    constexpr std::array kOps{jit::Op::sub, jit::Op::mul, jit::Op::mul, jit::Op::add};
    for (int i = 0; i < std::ssize(kOps); ++i) {
      if (!spec_.rescaling.has_term[i]) continue;
      apply(kOps[i], table + i * spec_.rescaling.term_stride * kFloatBytes);
    }
  }

  void copy_channels(const Cursor& cursor, Stride at, int64_t channels, bool is_last) {
    const Address from = cursor.from + at.from;
    const Address to = cursor.to + at.to;
    prefetch_if_sparse(from, channels);
    prefetch_if_blocked(from, spec_.from);
    prefetch_if_blocked(to, spec_.to);
    if (spec_.moves_words()) return copy_words(from, to, channels * channel_.from);
    const int width = spec_.width(k_.lanes());
    const Stride next = channel_ * width;
    const auto copy = [&](Range range, int count) {
      std::vector<Vec> vectors;
      for (int64_t i = range.begin; i < range.end; ++i) {
        vectors.push_back(unsigned_if_asked(load(from + i * next.from, count)));
      }
      apply_table(vectors, cursor.table + (at.table + range.begin * next.table), count,
                  channel_.table, next.table);
      for (int64_t i = range.begin; i < range.end; ++i) {
        store(to + i * next.to, vectors[i - range.begin], count,
              is_last && (i + 1) * width >= channels);
      }
    };
    const int64_t whole = channels / width;
    copy({0, whole}, width);
    if (channels % width != 0) copy({whole, whole + 1}, int(channels % width));
  }

  // The hardware does not follow short stretches that are far apart, unless rows fill the gaps.
  void prefetch_if_sparse(Address from, int64_t channels) {
    constexpr int64_t kPixelsAhead = 16;
    if (!spec_.is_contiguous() || spec_.from.pixel <= 2 * spec_.channels ||
        spec_.from.row == spec_.channels) {
      return;
    }
    for (int64_t i = 0; i < channels * channel_.from; i += kLineBytes) {
      k_.prefetch_l2(from + (i + kPixelsAhead * pixel_.from));
    }
  }

  // Nor does it follow a short run in each of many blocks.
  void prefetch_if_blocked(Address at, const RunStrides& strides) {
    constexpr int64_t kLinesAhead = 16;
    if (strides.block == 1 || at.offset % kLineBytes != 0) return;
    k_.prefetch_l2(at + kLinesAhead * kLineBytes);
  }

  void copy_words(Address from, Address to, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
      const Type type = bytes - done < kFloatBytes ? Type::u8 : Type::f32;
      const int count = int(std::min<int64_t>((bytes - done) / size_of(type), k_.lanes()));
      k_.store_bits(to + done, unsigned_if_asked(k_.load_bits(from + done, count, type)), count,
                    type);
      done += count * size_of(type);
    }
  }

  void transpose_channels(int channels, int pixels, bool is_last) {
    for_each_row([&](const Cursor& cursor) {
      // The first turn does the bulk and the second the tail, with the same code.
      const Int steps = k_.argument(offsetof(CopyArguments, count));
      k_.repeat(2, [&] {
        k_.repeat(steps, [&] {
          prefetch_planar(cursor, channels);
          if (is_dense_and_narrow() && pixels % k_.lanes() == 0) {
            for (int i = 0; i < pixels; i += k_.lanes()) transpose_narrow(cursor);
          } else {
            transpose_square(cursor, channels, pixels, is_last);
          }
        });
        k_.advance(steps, k_.argument(offsetof(CopyArguments, tail)));
        const Int shift = k_.argument(offsetof(CopyArguments, shift));
        k_.advance(cursor.from, k_.scaled(shift, pixel_.from));
        k_.advance(cursor.to, k_.scaled(shift, pixel_.to));
        if (pixel_.table != 0) k_.advance(cursor.table, k_.scaled(shift, pixel_.table));
      });
    });
    // There are too few registers for a third cursor.
    const Cursor next = first();
    advance(next, channel_ * channels);
    k_.store_int(Builder::field(offsetof(CopyArguments, from)), next.from);
    k_.store_int(Builder::field(offsetof(CopyArguments, to)), next.to);
    if (spec_.has_table()) k_.store_int(Builder::field(offsetof(CopyArguments, table)), next.table);
  }

  // Prefetches what comes next of each channel. Channels that lie close together, as the taps of
  // weights do, are one short stretch, and then it is a later row that comes next.
  void prefetch_planar(const Cursor& cursor, int64_t channels) {
    constexpr int64_t kRowsAhead = 4;
    const Int start = gathers() ? cursor.from : cursor.to;
    const RunStrides planar = in_bytes(gathers() ? spec_.from : spec_.to);
    if (planar.channel > 0 && planar.channel <= kLineBytes) {
      for (int64_t i = 0; i < channels * planar.channel; i += kLineBytes) {
        k_.prefetch_l2(start + (i + kRowsAhead * planar.row));
      }
      return;
    }
    for (int64_t i = 0; i < channels; ++i) {
      k_.prefetch_l1(start + (i * planar.channel + kLineBytes));
    }
  }

  bool is_dense_and_narrow() const {
    constexpr int64_t kMostChannels = 4;
    return spec_.channels <= kMostChannels && spec_.padding == 0 &&
           (gathers() ? spec_.to : spec_.from).pixel == spec_.channels;
  }

  // A vector of pixels, such as an image's, whose channels-last side is whole vectors too.
  void transpose_narrow(const Cursor& cursor) {
    const int lanes = k_.lanes();
    const int channels = static_cast<int>(spec_.channels);
    const int64_t from = gathers() ? channel_.from : lanes * channel_.from;
    const int64_t to = gathers() ? lanes * channel_.to : channel_.to;
    std::vector<Vec> vectors(channels);
    for (int i = 0; i < channels; ++i) {
      vectors[i] = unsigned_if_asked(load(cursor.from + i * from, lanes));
    }
    if (!gathers()) transpose_dense(k_, vectors, channels);
    apply_table(vectors, cursor.table + 0, lanes, pixel_.table, channel_.table);
    if (gathers()) transpose_dense(k_, vectors, lanes);
    for (int i = 0; i < channels; ++i) store(cursor.to + i * to, vectors[i], lanes);
    advance(cursor, pixel_ * lanes);
  }

  // Each word has an element of each of `per_word` rows, from row `first` on.
  Vec load_words(const Cursor& cursor, int first, int columns, Stride row, Stride column) {
    const int bits = 32 / spec_.per_word();
    Vec words;
    for (int i = 0; i < spec_.per_word(); ++i) {
      const Stride at = row * (first + i);
      const Type unextended = bits == 8 ? Type::u8 : Type::bf16;
      Vec part = k_.load_bits(cursor.from + at.from, columns,
                              spec_.has_offsets() ? spec_.from.type : unextended);
      if (spec_.has_offsets()) {
        apply_table({&part, 1}, cursor.table + at.table, columns, column.table, 0);
        if (i + 1 < spec_.per_word()) part = bit_and(part, (1U << bits) - 1);
      }
      words = i == 0 ? part : bit_or(words, shift_left(part, i * bits));
    }
    return unsigned_if_asked(words);
  }

  // The source's rows become the target's columns.
  void transpose_square(const Cursor& cursor, int channels, int pixels, bool is_last) {
    const auto [rows, row] = gathers() ? std::pair(channels, channel_) : std::pair(pixels, pixel_);
    const auto [columns, column] =
        gathers() ? std::pair(pixels, pixel_) : std::pair(channels, channel_);
    std::vector<Vec> vectors;
    if (spec_.per_word() > 1 && rows % spec_.per_word() == 0) {
      for (int i = 0; i < rows; i += spec_.per_word()) {
        vectors.push_back(load_words(cursor, i, columns, row, column));
      }
      transpose(k_, vectors, columns);
      for (int i = 0; i < columns; ++i) {
        k_.store(cursor.to + i * column.to, vectors[i], rows / spec_.per_word());
      }
    } else {
      for (int i = 0; i < rows; ++i) {
        vectors.push_back(unsigned_if_asked(load(cursor.from + i * row.from, columns)));
      }
      if (rows <= columns) apply_table(vectors, cursor.table + 0, columns, column.table, row.table);
      transpose(k_, vectors, columns);
      if (rows > columns) apply_table(vectors, cursor.table + 0, rows, row.table, column.table);
      for (int i = 0; i < columns; ++i) store(cursor.to + i * column.to, vectors[i], rows, is_last);
    }
    advance(cursor, pixel_ * pixels);
  }

  Builder k_;
  const CopySpec& spec_;
  Stride channel_;
  Stride pixel_;
  Stride row_;
};

}  // namespace

CopyKernel generate_plain_copy(const Target& target, const CopySpec& spec, int pixels) {
  return CopyWriter(target, spec).plain(pixels);
}

CopyKernel generate_transposing_copy(const Target& target, const CopySpec& spec, int pixels) {
  return CopyWriter(target, spec).transposing(pixels);
}

}  // namespace tilefold::impl
