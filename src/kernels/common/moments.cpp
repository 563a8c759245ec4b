#include "kernels/common/moments.hpp"

#include <bit>
#include <functional>
#include <limits>

#include "kernels/common/math.hpp"

namespace tilefold::impl {

struct MomentsKernel::Arguments {
  const void* piece;
  const void* next;
  float* moments;
  int64_t steps;  // The piece has so many whole steps, and then `rest` pixels.
  int64_t rest;
  int64_t surveyed;      // The pixels of the survey, which starts at the first.
  int64_t survey_bytes;  // From one of those to the next.
  float count;
  float surveyed_count;
  int64_t is_doubtful;  // The kernel sets it.
};

namespace {

// It goes through memory in order, a few pixels at a time, so each channel's totals stay in memory.
class MomentsWriter {
 public:
  static constexpr int kStepPixels = 8;

  MomentsWriter(jit::Builder& k, const MomentsShape& shape)
      : k_(k),
        shape_(shape),
        element_(size_of(shape.type)),
        plane_bytes_(round_up(shape.channels, k.lanes()) * kFloatBytes),
        state_(k.local(kStatePlanes * plane_bytes_)) {}

  void write() {
    survey();
    const jit::Int place = k_.argument(offsetof(Arguments, piece));
    const jit::Int next = k_.argument(offsetof(Arguments, next));
    k_.repeat(k_.argument(offsetof(Arguments, steps)), [&] { step(place, next, kStepPixels); });
    k_.repeat(k_.argument(offsetof(Arguments, rest)), [&] { step(place, next, 1); });
    finish();
  }

 private:
  using Arguments = MomentsKernel::Arguments;
  using Vec = jit::Vec;

  // What it keeps for each channel.
  enum : int { kOrigin, kGain, kSum, kSquares, kStatePlanes };

  jit::Address state(int index) const { return state_ + index * plane_bytes_; }
  jit::Address plane(jit::Int moments, int index) const {
    return moments + index * shape_.plane * kFloatBytes;
  }
  Vec float_argument(size_t offset) { return k_.broadcast(jit::Builder::field(offset)); }

  // Calls visit(their moments, their number) for each vector of channels.
  void for_each_channel(const std::function<void(jit::Int, int)>& visit) {
    const jit::Int moments = k_.argument(offsetof(Arguments, moments));
    k_.for_each_vector(shape_.channels, [&](int lanes) {
      visit(moments, lanes);
      for (const jit::Int pointer : {state_, moments}) k_.advance(pointer, lanes * kFloatBytes);
    });
    k_.advance(state_, -shape_.channels * kFloatBytes);
  }

  void survey() {
    const float shrink = shrink_for(MomentsKernel::kMostPixels);
    const jit::Int start = k_.argument(offsetof(Arguments, piece));
    const jit::Int stride = k_.argument(offsetof(Arguments, survey_bytes));
    for_each_channel([&](jit::Int moments, int lanes) {
      const Vec first = k_.load(start + 0, lanes, shape_.type);
      const Vec origin = first * shrink;
      const Vec sum = k_.variable(0.F);
      const Vec peak = k_.variable(0.F);
      const jit::Int place = k_.pointer(start + 0);
      k_.repeat(k_.argument(offsetof(Arguments, surveyed)), [&] {
        const Vec x = k_.load(place + 0, lanes, shape_.type);
        k_.move_into(sum, sum + fnma(x, shrink, origin));
        k_.assign(peak, max(peak, math::abs(x)));
        k_.advance(place, stride);
      });
      const Vec pivot =
          fnma(sum / float_argument(offsetof(Arguments, surveyed_count)), 1 / shrink, first);
      const Vec gain = gain_for(peak);
      k_.store(plane(moments, kPivotPlane), pivot, lanes);
      k_.store(state(kGain), gain);
      k_.store(state(kOrigin), fnma(pivot, gain, 0.F));
      for (const int index : {kSum, kSquares}) k_.store(state(index), k_.variable(0.F));
      k_.advance(start, lanes * element_);
    });
  }

  struct Totals {
    Vec sum;
    Vec squares;
  };

  // Adds in pairs, which keeps the chains of latencies short.
  Totals add_up(Range pixels, const std::function<Vec(int64_t)>& difference) const {
    if (pixels.size() > 2) {
      const int64_t middle = (pixels.begin + pixels.end) / 2;
      const Totals a = add_up({pixels.begin, middle}, difference);
      const Totals b = add_up({middle, pixels.end}, difference);
      return {a.sum + b.sum, a.squares + b.squares};
    }
    const Vec a = difference(pixels.begin);
    if (pixels.size() == 1) return {a, a * a};
    const Vec b = difference(pixels.begin + 1);
    return {a + b, fma(b, b, a * a)};
  }

  // Memory is fastest when it is read in order, so a piece without gaps is prefetched that way.
  void step(jit::Int place, jit::Int next, int pixels) {
    const int64_t pixel_bytes = shape_.pixel * element_;
    const int64_t pace = shape_.pixel == shape_.channels ? pixels : 1;
    const auto take_line = [&](int64_t channels) {
      for (int i = 0; shape_.prefetches && i < pixels; ++i) {
        k_.prefetch_l2(next + i * (pace > 1 ? channels * element_ : pixel_bytes));
      }
      for (int64_t done = 0; done < channels; done += k_.lanes()) {
        const int lanes = static_cast<int>(std::min<int64_t>(k_.lanes(), channels - done));
        const Vec origin = k_.load(state(kOrigin));
        const Vec gain = k_.load(state(kGain));
        const Totals totals = add_up({0, pixels}, [&](int64_t i) {
          return fma(k_.load(place + i * pixel_bytes + done * element_, lanes, shape_.type), gain,
                     origin);
        });
        k_.store(state(kSum), totals.sum + k_.operand(state(kSum), k_.lanes()));
        k_.store(state(kSquares), totals.squares + k_.operand(state(kSquares), k_.lanes()));
        k_.advance(state_, lanes * kFloatBytes);
      }
      k_.advance(place, channels * element_);
      k_.advance(next, pace * channels * element_);
    };
    const int64_t line = kLineBytes / element_;
    k_.repeat(shape_.channels / line, [&] { take_line(line); });
    if (shape_.channels % line != 0) take_line(shape_.channels % line);
    k_.advance(state_, -shape_.channels * kFloatBytes);
    k_.advance(place, pixels * pixel_bytes - shape_.channels * element_);
    k_.advance(next, pixels * pixel_bytes - pace * shape_.channels * element_);
  }

  // The survey was too small if a sum has overflowed, or the pivot is two deviations from the mean.
  void finish() {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const Vec count = float_argument(offsetof(Arguments, count));
    const Vec doubt = k_.variable(0.F);
    for_each_channel([&](jit::Int moments, int lanes) {
      const Vec unit = 1.F / k_.load(state(kGain));
      const Vec offset = k_.load(state(kSum)) / count;
      const Vec variance = max(0.F, fnma(offset, offset, k_.load(state(kSquares)) / count));
      k_.store(plane(moments, kOffsetPlane), offset * unit, lanes);
      k_.store(plane(moments, kDeviationPlane), sqrt(variance) * unit, lanes);
      k_.move_into(doubt,
                   doubt + select_less(variance * 4.F, offset * offset, kInfinity, variance));
    });
    k_.store_int(jit::Builder::field(offsetof(Arguments, is_doubtful)), k_.non_finite(doubt));
  }

  jit::Builder& k_;
  const MomentsShape& shape_;
  int64_t element_;  // In bytes.
  int64_t plane_bytes_;
  jit::Int state_;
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

MomentsKernel::MomentsKernel(const Target& target, const MomentsShape& shape)
    : pixel_bytes_(shape.pixel * size_of(shape.type)) {
  jit::Builder k(target);
  MomentsWriter(k, shape).write();
  code_ = jit::Code(k);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
void MomentsKernel::operator()(const void* piece, int64_t pixels, float* moments,
                               const void* next) const {
  constexpr int kStep = MomentsWriter::kStepPixels;
  // An odd spacing seldom keeps to one column of an image.
  for (const int64_t spacing : {pixels / 8 | 1, int64_t{1}}) {
    const int64_t surveyed = ceil_div(pixels, spacing);
    Arguments arguments{piece,
                        next,
                        moments,
                        pixels / kStep,
                        pixels % kStep,
                        surveyed,
                        spacing * pixel_bytes_,
                        static_cast<float>(pixels),
                        static_cast<float>(surveyed),
                        0};
    code_.run(&arguments);
    if (arguments.is_doubtful == 0) return;
  }
}

}  // namespace tilefold::impl
