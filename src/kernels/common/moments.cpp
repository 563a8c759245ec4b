#include "kernels/common/moments.hpp"

#include <bit>
#include <functional>

#include "kernels/common/math.hpp"

namespace tilefold::impl {

struct MomentsKernel::Arguments {
  const void* piece;
  const void* next;
  float* moments;
  int64_t sheets;
  int64_t rows;
  int64_t steps;  // A row has so many whole steps, and then `rest` pixels.
  int64_t rest;
  float count;
};

namespace {

// It goes through memory in order, a few pixels at a time, so each channel's totals stay in memory.
class MomentsWriter {
 public:
  static constexpr int kStepPixels = 8;

  MomentsWriter(jit::Builder& k, const MomentsShape& shape)
      : k_(k),
        shape_(shape),
        plane_bytes_(round_up(shape.channels, k.lanes()) * kFloatBytes),
        state_(k.local(kStatePlanes * plane_bytes_)),
        next_(k.argument(offsetof(Arguments, next))) {}

  void write() {
    const float shrink = shrink_for(MomentsKernel::kMostPixels);
    for_each_channel([&](Vec first, jit::Int /*moments*/, int /*lanes*/) {
      k_.store(state(kOrigin), first * shrink);
      clear_totals();
    });
    sweep([&](const Load& load, int pixels) {
      const Vec origin = k_.load(state(kOrigin));
      const Vec factor = k_.variable(shrink);
      const Vec first = load(0);
      Totals totals{fnma(first, factor, origin), math::abs(first)};
      for (int i = 1; i < pixels; ++i) {
        const Vec x = load(i);
        totals = {totals.sum + fnma(x, factor, origin), max(totals.size, math::abs(x))};
      }
      k_.store(state(kSum), totals.sum + k_.load(state(kSum)));
      k_.store(state(kSize), max(totals.size, k_.load(state(kSize))));
    });
    for_each_channel([&](Vec first, jit::Int moments, int lanes) {
      const Vec pivot = fnma(k_.load(state(kSum)) / count(), 1 / shrink, first);
      const Vec gain = gain_for(k_.load(state(kSize)));
      k_.store(plane(moments, kPivotPlane), pivot, lanes);
      k_.store(state(kGain), gain);
      k_.store(state(kOrigin), fnma(pivot, gain, 0.F));
      clear_totals();
    });
    sweep([&](const Load& load, int pixels) {
      const Vec origin = k_.load(state(kOrigin));
      const Vec gain = k_.load(state(kGain));
      const Vec first = fma(load(0), gain, origin);
      Totals totals{first, first * first};
      for (int i = 1; i < pixels; ++i) {
        const Vec difference = fma(load(i), gain, origin);
        totals = {totals.sum + difference, fma(difference, difference, totals.size)};
      }
      k_.store(state(kSum), totals.sum + k_.load(state(kSum)));
      k_.store(state(kSize), totals.size + k_.load(state(kSize)));
    });
    for_each_channel([&](Vec /*first*/, jit::Int moments, int lanes) {
      const Vec pixels = count();
      const Vec gain = k_.load(state(kGain));
      const Vec offset = k_.load(state(kSum)) / pixels;
      const Vec variance = max(0.F, fnma(offset, offset, k_.load(state(kSize)) / pixels));
      k_.store(plane(moments, kOffsetPlane), offset / gain, lanes);
      k_.store(plane(moments, kDeviationPlane), sqrt(variance) / gain, lanes);
      k_.store(plane(moments, kCountPlane), pixels, lanes);
    });
  }

 private:
  using Arguments = MomentsKernel::Arguments;
  using Vec = jit::Vec;
  using Load = std::function<Vec(int pixel)>;

  // What it keeps for each channel. The size is first the peak, and then the sum of squares.
  enum : int { kOrigin, kGain, kSum, kSize, kStatePlanes };

  struct Totals {
    Vec sum;
    Vec size;
  };

  jit::Address state(int index) const { return state_ + index * plane_bytes_; }
  jit::Address plane(jit::Int moments, int index) const {
    return moments + index * shape_.plane * kFloatBytes;
  }
  int64_t bytes(int axis) const { return shape_.strides[axis] * size_of(shape_.type); }
  Vec count() { return k_.broadcast(jit::Builder::field(offsetof(Arguments, count))); }

  void clear_totals() {
    const Vec zero = k_.variable(0.F);
    for (const int index : {kSum, kSize}) k_.store(state(index), zero);
  }

  // Calls visit(the first pixel's values, their moments, their number) for each vector of channels.
  void for_each_channel(const std::function<void(Vec, jit::Int, int)>& visit) {
    const jit::Int piece = k_.argument(offsetof(Arguments, piece));
    const jit::Int moments = k_.argument(offsetof(Arguments, moments));
    k_.for_each_vector(shape_.channels, [&](int lanes) {
      visit(k_.load(piece + 0, lanes, shape_.type), moments, lanes);
      k_.advance(piece, lanes * size_of(shape_.type));
      for (const jit::Int pointer : {state_, moments}) k_.advance(pointer, lanes * kFloatBytes);
    });
    k_.advance(state_, -shape_.channels * kFloatBytes);
  }

  // Calls take(load, pixels) for each vector of channels in each step. A sweep prefetches half of
  // the next piece, so that memory is busy during both.
  void sweep(const std::function<void(const Load&, int)>& take) {
    const int64_t element = size_of(shape_.type);
    const auto step = [&](jit::Int place, int pixels) {
      const int ahead = shape_.prefetches ? pixels / 2 : 0;
      const auto take_channels = [&](int64_t channels) {
        for (int i = 0; i < ahead; ++i) k_.prefetch_l2(next_ + i * bytes(2));
        for (int64_t done = 0; done < channels; done += k_.lanes()) {
          const int lanes = static_cast<int>(std::min<int64_t>(k_.lanes(), channels - done));
          take(
              [&](int i) {
                return k_.load(place + i * bytes(2) + done * element, lanes, shape_.type);
              },
              pixels);
          k_.advance(state_, lanes * kFloatBytes);
        }
        k_.advance(place, channels * element);
        if (ahead > 0) k_.advance(next_, channels * element);
      };
      const int64_t line = kLineBytes / element;
      k_.repeat(shape_.channels / line, [&] { take_channels(line); });
      if (shape_.channels % line != 0) take_channels(shape_.channels % line);
      k_.advance(state_, -shape_.channels * kFloatBytes);
      k_.advance(place, pixels * bytes(2) - shape_.channels * element);
      if (ahead > 0) k_.advance(next_, ahead * bytes(2) - shape_.channels * element);
    };
    const jit::Int sheet = k_.argument(offsetof(Arguments, piece));
    k_.repeat(k_.argument(offsetof(Arguments, sheets)), [&] {
      const jit::Int row = k_.pointer(sheet + 0);
      k_.repeat(k_.argument(offsetof(Arguments, rows)), [&] {
        const jit::Int place = k_.pointer(row + 0);
        k_.repeat(k_.argument(offsetof(Arguments, steps)), [&] { step(place, kStepPixels); });
        k_.repeat(k_.argument(offsetof(Arguments, rest)), [&] { step(place, 1); });
        k_.advance(row, bytes(1));
      });
      k_.advance(sheet, bytes(0));
    });
  }

  jit::Builder& k_;
  const MomentsShape& shape_;
  int64_t plane_bytes_;
  jit::Int state_;
  jit::Int next_;
};

}  // namespace

jit::Vec gain_for(jit::Vec peak) {
  constexpr uint32_t kExponent = 0x7f800000;
  const jit::Vec power = bit_and(min(max(peak, 0x1p-126F), 0x1p126F), kExponent);
  return bit_sub(peak.builder->variable(0x1p127F), power);
}

float shrink_for(int64_t count) {
  return 0.25F / static_cast<float>(std::bit_ceil(static_cast<uint64_t>(count)));
}

MomentsKernel::MomentsKernel(const Target& target, const MomentsShape& shape) {
  jit::Builder k(target);
  MomentsWriter(k, shape).write();
  code_ = jit::Code(k);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
void MomentsKernel::operator()(const void* piece, const PieceAxes& extents, float* moments,
                               const void* next) const {
  constexpr int kStep = MomentsWriter::kStepPixels;
  const auto [sheets, rows, columns] = extents;
  Arguments arguments{piece,
                      next,
                      moments,
                      sheets,
                      rows,
                      columns / kStep,
                      columns % kStep,
                      static_cast<float>(sheets * rows * columns)};
  code_.run(&arguments);
}

}  // namespace tilefold::impl
