#include "ops/conv/tiny_data.hpp"

#include <bit>

namespace tilefold::impl::conv {

// Magnitudes are compared by their bits, which the caller's floating-point mode cannot change.
Denormals denormals_for(const Tensor& data) {
  constexpr int64_t kSamples = 64;
  constexpr auto kTiny = std::bit_cast<uint32_t>(1e-25F);
  if (data.type != Type::f32 && data.type != Type::bf16) return Denormals::flushed;
  Denormals denormals = Denormals::flushed;
  uint64_t random = 1;
  for (int64_t left = std::min(kSamples, 4 * data.shape.elements()); left > 0; --left) {
    int64_t offset = 0;
    for (int axis = 0; axis < data.shape.rank; ++axis) {
      random = random * 6364136223846793005U + 1442695040888963407U;
      // Extents are under 2^50, so this is a fraction of one that does not overflow.
      const auto index = static_cast<int64_t>(random >> 51) * data.shape[axis] >> 13;
      const int64_t blocks = axis == 1 ? quotient(index, data.block) : index;
      offset += blocks * data.strides[axis] + (axis == 1 ? index - blocks * data.block : 0);
    }
    const float value = read_value(moved(data.data, offset * size_of(data.type)), data.type);
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    if (magnitude >= kTiny) return Denormals::flushed;
    if (magnitude != 0) denormals = Denormals::kept;
  }
  return denormals;
}

}  // namespace tilefold::impl::conv
