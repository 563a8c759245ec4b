#include "base/quantization.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"

namespace tilefold::impl {
namespace {

// Within these bounds, a scale and its reciprocal are normal numbers, which kernels do not flush.
bool is_scale(float scale) {
  const auto bits = std::bit_cast<uint32_t>(scale);
  return std::bit_cast<uint32_t>(0x1p-126F) <= bits && bits <= std::bit_cast<uint32_t>(0x1p126F);
}

}  // namespace

void Quantization::require_counts(int64_t channels, std::string_view name) const {
  const auto require = [&](int64_t count, const char* what) {
    if (count <= 1 || count == channels) return;
    refuse(name, " has ", count, what, ", but it must have 1, or one for each of its ", channels,
           " channels");
  };
  require(std::ssize(scales), " scales");
  require(std::ssize(zero_points), " zero points");
}

void Quantization::require_values(Type type, std::string_view name) const {
  if (std::ranges::count_if(scales, is_scale) < std::ssize(scales)) {
    const auto bad = std::ranges::find_if_not(scales, is_scale);
    refuse(name, " has the scale ", *bad,
           scales.size() > 1 ? concat(" for channel ", bad - scales.begin()) : "",
           ", but a scale must be positive and finite, from 2^-126 to 2^126");
  }
  for (const int32_t value : zero_points) require_zero_point(value, type, name);
}

void Quantizations::require_none() const {
  if (input.empty() && weights.empty() && output.empty()) return;
  refuse(
      "the call has scales or zero points, but only a convolution with s8 weights and a reorder "
      "take any");
}

void require_zero_point(int64_t zero_point, Type type, std::string_view name) {
  const Range values = values_of(type);
  if (values.contains(zero_point)) return;
  refuse(name, " has the zero point ", zero_point, ", but its type ", type, " holds only ",
         values.begin, " to ", values.end - 1);
}

}  // namespace tilefold::impl
