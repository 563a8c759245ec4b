#include "network/graph/filters.hpp"

#include <bit>
#include <cmath>
#include <utility>

namespace tilefold::impl::network {
namespace {

// So far inside f32's range, products and sums of weights are too.
bool is_moderate(double value) {
  return value == 0 || (0x1p-100 < std::abs(value) && std::abs(value) < 0x1p100);
}

// For each tap of each phase of a doubling in so many dimensions, lists the taps that it adds up.
std::vector<std::vector<int>> doubling_sums(int axes) {
  constexpr std::array<Range, 4> kAlongAxis{{{0, 2}, {2, 3}, {0, 1}, {1, 3}}};  // [phase][tap]
  std::vector<std::vector<int>> sums;
  for (int phase = 0; phase < 1 << axes; ++phase) {
    for (int tap = 0; tap < 1 << axes; ++tap) {
      std::vector<int> taps{0};
      for (int bit = axes - 1; bit >= 0; --bit) {
        const Range along = kAlongAxis.at(2 * (phase >> bit & 1) + (tap >> bit & 1));
        for (const int outer : std::exchange(taps, {})) {
          for (int64_t i = along.begin; i < along.end; ++i) taps.push_back(3 * outer + int(i));
        }
      }
      sums.push_back(taps);
    }
  }
  return sums;
}

}  // namespace

template <class Visit>
void Filters::for_each_stretch(const Visit& visit) const {
  const Shape& shape = weights_.shape;
  for (int64_t row = 0; row < shape[0]; ++row) {
    if (!settings_.transposed) {
      visit(row, Range{row * shape[1] * taps(), (row + 1) * shape[1] * taps()});
      continue;
    }
    const int64_t first_output = row / (shape[0] / settings_.groups) * shape[1];
    for (int64_t i = 0; i < shape[1]; ++i) {
      visit(first_output + i, nth_block(shape.elements(), taps(), row * shape[1] + i));
    }
  }
}

// Magnitudes are in the order of their bits, which gives NaN a place too.
std::vector<float> Filters::peaks() const {
  if (!peaks_.empty()) return peaks_;
  std::vector<float> peaks(conv::output_channels(weights_.shape, settings_));
  for_each_stretch([&](int64_t output, Range stretch) {
    auto peak = std::bit_cast<int32_t>(peaks[output]);
    for (const float weight : std::span(floats() + stretch.begin, stretch.size())) {
      peak = std::max(peak, std::bit_cast<int32_t>(weight) & 0x7fffffff);
    }
    peaks[output] = std::bit_cast<float>(peak);
  });
  return peaks;
}

std::shared_ptr<Filters> Filters::scaled(std::span<const double> factors) const {
  auto result = std::make_shared<Filters>(*this);
  result->peaks_ = peaks();
  result->factors_.resize(factors.size(), 1);
  for (size_t i = 0; i < factors.size(); ++i) {
    const double total = result->factors_[i] *= factors[i];
    if (!is_moderate(total) || !is_moderate(total * result->peaks_[i])) return nullptr;
  }
  return result;
}

std::shared_ptr<Filters> Filters::with_phases_first(int64_t phases) const {
  auto result = std::make_shared<Filters>(*this);
  result->phases_ = phases;
  return result;
}

std::shared_ptr<Filters> Filters::for_doubled_input() const {
  const auto is_small = [](float peak) { return peak < 0x1p100F; };
  if (phases_ > 1 || !std::ranges::all_of(peaks(), is_small)) return nullptr;
  auto result = std::make_shared<Filters>(*this);
  result->doubles_ = true;
  return result;
}

Constant Filters::changed() const {
  const KernelFloatMode mode(Denormals::kept);
  const int axes = weights_.shape.rank - 2;
  const int64_t outputs = weights_.shape[0];
  Shape shape = weights_.shape;
  if (doubles_) {
    shape.extents[0] <<= axes;
    std::fill_n(shape.extents.begin() + 2, axes, 2);
  }
  Constant result(shape, Type::f32);
  const auto sums = doubles_ ? doubling_sums(axes) : std::vector<std::vector<int>>();
  for_each_stretch([&](int64_t output, Range stretch) {
    const auto factor = static_cast<float>(factors_.empty() ? 1 : factors_[output]);
    const float* from = floats() + stretch.begin;
    if (!doubles_) {
      const int64_t moved_by = output % phases_ * (outputs / phases_) + output / phases_ - output;
      std::transform(from, from + stretch.size(),
                     result.memory.floats() + stretch.begin + moved_by * stretch.size(),
                     [&](float weight) { return weight * factor; });
      return;
    }
    for (int64_t input = 0; input < shape[1]; ++input, from += taps()) {
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        double sum = 0;
        for (const int tap : sums[i]) sum += from[tap];
        const int64_t kernel = ((i >> axes) * outputs + output) * shape[1] + input;
        result.memory.floats()[(kernel << axes) + i % (1 << axes)] =
            static_cast<float>(sum * factor);
      }
    }
  });
  return result;
}

void Filters::scale_in_place() noexcept {
  if (factors_.empty() || plain_.use_count() > 1) return;
  const KernelFloatMode mode(Denormals::kept);
  for_each_stretch([&](int64_t output, Range stretch) {
    const auto factor = static_cast<float>(factors_[output]);
    for (float& weight : std::span(plain_->memory.floats() + stretch.begin, stretch.size()))
      weight *= factor;
  });
  factors_.clear();
}

// Threads that come at once may each pack, and the first to finish wins.
void Filters::pack(const Cpu& cpu) {
  std::mutex& mutex = ForkSafeLocks::global().quick;
  const SharedConstant plain = [&] {
    const std::lock_guard lock(mutex);
    return plain_;
  }();
  if (!plain) return;
  const bool is_changed = !factors_.empty() || phases_ > 1 || doubles_;
  const auto packed = conv::share_weights(is_changed ? changed().tensor : weights_, settings_, cpu);
  const std::lock_guard lock(mutex);
  if (std::exchange(plain_, nullptr)) packed_ = packed;
}

}  // namespace tilefold::impl::network
