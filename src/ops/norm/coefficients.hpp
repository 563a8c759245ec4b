// The first half of an instance or group norm: it measures (N, C, spatial...), and gives the three
// coefficients of each sample and channel in
//
//   y = (x - center) * scale + shift
//
// Whoever reads x next applies them. The center is the mean in f32, and the shift makes up for its
// rounding, so data with a large mean keeps its digits.
#pragma once

#include "ops/core/operation.hpp"

namespace tilefold::impl::norm {

// The call's output is dense f32 of shape (3, N, C), in the order center, scale and shift. Its
// weights and its bias, if it has them, are the norm's own scale and shift: dense f32 of shape (C).
//
// If whoever wrote the input has measured its pieces, their table (ops/core/pieces.hpp) may be the
// call's operand. The input is then not read, and the bits are the same.
class Coefficients : public Operation {
 public:
  // With 0 groups, each channel is one.
  Coefficients(int64_t groups, float epsilon, const Cpu& cpu);

  Shape output_shape(const Shape& input) const override;

 private:
  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  int variant_of(const Call& call) const override;

  int64_t groups_;
  float epsilon_;
};

}  // namespace tilefold::impl::norm
