#include "ops/conv/sparse/sampler.hpp"

#include <algorithm>

#include "base/float_mode.hpp"

namespace tilefold::impl::conv {

bool ZeroSampler::accepts(const InputData& input) const {
  constexpr int64_t kSamples = 24;
  constexpr int64_t kSamplesIfDense = 4;
  if (most_share_ >= 1) return true;
  const KernelFloatMode mode(input.denormals);
  const int64_t pieces = ceil_div(channels_, InputProbe::kAtOnce);
  InputProbe::Room room;
  int64_t seen = 0;
  int64_t zeros = 0;
  for (int64_t i = 0; i < kSamples && (i < kSamplesIfDense || zeros > 0); ++i) {
    const std::span<const float> values = probe_(
        input, scattered_point(i, pixels_), {i % pieces * InputProbe::kAtOnce, channels_}, room);
    seen += std::ssize(values);
    zeros += std::ranges::count(values, 0.F);
  }
  return static_cast<double>(seen - zeros) <= most_share_ * static_cast<double>(seen);
}

}  // namespace tilefold::impl::conv
