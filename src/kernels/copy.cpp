#include "kernels/copy.hpp"

#include <bit>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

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

// Half of one stage of a transposition, between rows that are `distance` apart. The first two
// stages unzip the lanes of each quad and the later ones the quads: each is one instruction on x86.
Lanes transposition_pattern(int lanes, int distance, int half) {
  Lanes pattern{};
  for (int i = 0; i < lanes; ++i) {
    pattern[i] = distance < 4 ? (i & 2) / 2 * lanes + i / 4 * 4 + (i & 1) * 2 + half
                              : (i / 4 * 2 + half) * 4 + i % 4;
  }
  return pattern;
}

// Turns rows of `columns` lanes into their columns, a row for each.
void transpose(Builder& k, std::vector<Vec>& rows, int columns) {
  std::vector<std::optional<Vec>> square(rows.begin(), rows.end());
  square.resize(k.lanes());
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
  rows.resize(columns);
  for (int i = 0; i < columns; ++i) rows[i] = square[i].value_or(Vec{});
}

// Likewise for a matrix with `columns` columns whose rows follow one another through the vectors,
// as the result's do. Each result draws on every vector, so there should be few.
void transpose_dense(Builder& k, std::vector<Vec>& vectors, int columns) {
  const int lanes = k.lanes();
  const int count = static_cast<int>(vectors.size());
  const int rows = count * lanes / columns;
  std::vector<Vec> results(count, vectors[0]);
  for (int result = 0; result < count; ++result) {
    for (int next = 1; next < count; ++next) {
      Lanes pattern{};
      for (int i = 0; i < lanes; ++i) {
        const int to = result * lanes + i;
        const int from = to % rows * columns + to / rows;
        pattern[i] = from / lanes == next ? lanes + from % lanes : next == 1 ? from % lanes : i;
      }
      results[result] = k.shuffle(results[result], vectors[next], pattern);
    }
  }
  vectors = results;
}

Vec first_lanes(Builder& k, Vec value, int count) {
  Lanes mask{};
  std::fill_n(mask.begin(), count, ~0U);
  return k.compute(jit::Op::bit_and, {value, k.constant_lanes(mask)});
}

struct CopySpec {
  int64_t channels;
  RunStrides from;
  RunStrides to;
  Conversion conversion;
  Rescaling rescaling;
  int64_t padding;

  bool has_offsets() const { return conversion == Conversion::add_offset; }
  bool has_table() const { return has_offsets() || !rescaling.empty(); }
  bool converts() const {
    return conversion == Conversion::value && (from.type != to.type || !rescaling.empty());
  }
  bool keeps_bits() const { return conversion == Conversion::value && !converts() && padding == 0; }

  // The lanes of a vector need adjacent elements, and terms that are adjacent or the same.
  bool is_contiguous() const {
    return from.channel == 1 && to.channel == 1 && rescaling.strides.channel <= 1;
  }
  bool transposes() const {
    return !is_contiguous() && rescaling.strides.channel <= 1 && rescaling.strides.pixel <= 1 &&
           ((from.pixel == 1 && to.channel == 1) || (from.channel == 1 && to.pixel == 1));
  }

  // Elements that need no rounding are put together in words before they are transposed.
  int per_word() const {
    return converts() || padding > 0 ? 1 : int(kFloatBytes / size_of(to.type));
  }
  bool moves_words() const {
    return is_contiguous() && !converts() && !has_offsets() && padding == 0;
  }

  // The channels that one instruction moves, if there is no transposition.
  int width(int lanes) const {
    return moves_words() ? lanes * per_word() : is_contiguous() ? lanes : 1;
  }
};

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

  // A vector at a time where the channels are contiguous on both sides, else an element at a time.
  // The tail is a number of single pixels.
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
    k_.repeat(spec_.channels / most, [&] { transpose_channels(most, pixels); });
    const int rest = static_cast<int>(spec_.channels % most);
    const int odd = rest > k_.lanes() ? rest % per_word : 0;
    if (rest > 0) transpose_channels(rest - odd, pixels);
    if (odd > 0) transpose_channels(odd, pixels);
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
    if (total > count) value = first_lanes(k_, value, count);
    for (int64_t i = 0; i < total; i += k_.lanes(), value = k_.constant(0)) {
      const Address at = address + i * channel_.to;
      const int lanes = int(std::min<int64_t>(total - i, k_.lanes()));
      spec_.converts() ? k_.store(at, value, lanes, spec_.to.type)
                       : k_.store_bits(at, value, lanes, spec_.to.type);
    }
  }

  Vec unsigned_if_asked(Vec value) {
    return spec_.conversion == Conversion::unsign ? bit_xor(value, k_.constant_bits(0x80808080))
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

  void transpose_channels(int channels, int pixels) {
    for_each_row([&](const Cursor& cursor) {
      // The first turn does the bulk and the second the tail, with the same code.
      const Int steps = k_.argument(offsetof(CopyArguments, count));
      k_.repeat(2, [&] {
        k_.repeat(steps, [&] {
          prefetch_planar(cursor, channels);
          if (is_dense_and_narrow() && pixels % k_.lanes() == 0) {
            for (int i = 0; i < pixels; i += k_.lanes()) transpose_narrow(cursor);
          } else {
            transpose_square(cursor, channels, pixels);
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

  // What comes next of each channel. Channels that lie close together, as the taps of weights do,
  // are one short stretch, and then it is a later row that comes next.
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
  void transpose_square(const Cursor& cursor, int channels, int pixels) {
    const auto [rows, row] = gathers() ? std::pair(channels, channel_) : std::pair(pixels, pixel_);
    const auto [columns, column] =
        gathers() ? std::pair(pixels, pixel_) : std::pair(channels, channel_);
    // Padded channels are too few for two whole vectors.
    const bool is_last = channels < k_.lanes() || channels == spec_.channels;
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

bool has_gaps_between_blocks(RunStrides strides) {
  return strides.block > 1 && strides.channel != strides.block;
}

RunStrides within_block(RunStrides strides) {
  if (strides.block > 1) strides.channel = strides.block;
  return strides;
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
               int64_t usual_pixels, Conversion conversion, const Rescaling& rescaling,
               int64_t padding)
    : channels_(channels), from_(from), to_(to) {
  if (has_gaps_between_blocks(from) || has_gaps_between_blocks(to)) {
    const int64_t most = std::min({channels, left_in_block(from, 0), left_in_block(to, 0)});
    for (int64_t count = 1; count <= most; count *= 2) {
      parts_.emplace_back(target, count, within_block(from), within_block(to), usual_pixels,
                          conversion, rescaling);
    }
    return;
  }
  if (channels == 1 || from.block > 1) from.channel = 1;
  if (channels == 1 || to.block > 1) to.channel = 1;
  const CopySpec spec{channels, from, to, conversion, rescaling, padding};
  if (spec.is_contiguous() && from.pixel == channels && to.pixel == channels && spec.keeps_bits())
    return;
  if (spec.transposes()) {
    constexpr int kShortRun = 4;
    const int per_word = to.channel == 1 ? 1 : spec.per_word();
    const auto add_step = [&](int64_t most) {
      const int pixels = static_cast<int>(std::min(usual_pixels, most));
      const int whole = pixels > target.lanes ? pixels - pixels % per_word : pixels;
      if (whole <= 1 || (!steps_.empty() && whole >= steps_.back().pixels)) return;
      steps_.push_back({whole, CopyWriter(target, spec).transposing(whole)});
    };
    for (const int most : {target.lanes * per_word, target.lanes, kShortRun}) add_step(most);
  }
  // A loop around one load and one store would spend more on counting.
  const int pixels = channels <= spec.width(target.lanes) ? 4 : 1;
  plain_ = {pixels, CopyWriter(target, spec).plain(pixels)};
}

void Copier::operator()(const void* from, void* to, int64_t pixels, int64_t rows, int64_t first,
                        const void* table) const {
  if (!parts_.empty()) return copy_blocks(from, to, pixels, rows, first, table);
  if (table != nullptr) table = moved(table, first * kFloatBytes);
  for (const Step& step : steps_) {
    if (step.pixels > pixels) continue;
    const int64_t steps = quotient(pixels, step.pixels);
    const int64_t rest = pixels - steps * step.pixels;
    return step.kernel({from, to, table, steps, rows, rest > 0 ? 1 : 0, rest - step.pixels});
  }
  if (plain_) {
    const int64_t steps = quotient(pixels, plain_->pixels);
    return plain_->kernel({from, to, table, steps, rows, pixels - steps * plain_->pixels});
  }
  const int64_t size = size_of(from_.type);
  for (int64_t row = 0; pixels > 0 && row < rows; ++row) {
    std::memcpy(moved(to, row * to_.row * size), moved(from, row * from_.row * size),
                pixels * channels_ * size);
  }
}

void Copier::copy_blocks(const void* from, void* to, int64_t pixels, int64_t rows, int64_t first,
                         const void* table) const {
  const int64_t end = first + channels_;
  for (int64_t channel = first; channel < end;) {
    const auto most = static_cast<uint64_t>(
        std::min({end - channel, left_in_block(from_, channel), left_in_block(to_, channel)}));
    parts_[std::bit_width(most) - 1](
        moved(from, channel_bytes(from_, channel) - channel_bytes(from_, first)),
        moved(to, channel_bytes(to_, channel) - channel_bytes(to_, first)), pixels, rows, channel,
        table);
    channel += static_cast<int64_t>(std::bit_floor(most));
  }
}

}  // namespace tilefold::impl
