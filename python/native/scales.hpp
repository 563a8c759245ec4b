// Parses the keyword arguments for scales and zero points.
#pragma once

#include <vector>

#include "arrays.hpp"

namespace tilefold::python {

/// Each is None, a number, or a sequence or array of them.
struct ScaleKeywords {
  nb::handle input_scale;
  nb::handle input_zero_point;
  nb::handle weight_scale;
  nb::handle output_scale;
  nb::handle output_zero_point;
};

/// The values of those keywords. They are few, so unlike tensors they are copied and converted.
class Scales {
 public:
  Scales(const ScaleKeywords& keywords, const Views& views);

  /// Gives the options of a call with these scales. The result refers to this object.
  Call call(Operands operands = {}) const;

  bool describe_input() const { return !input_scale_.empty() || !input_zero_point_.empty(); }
  bool describe_output() const { return !output_scale_.empty() || !output_zero_point_.empty(); }

 private:
  std::vector<float> input_scale_;
  std::vector<int32_t> input_zero_point_;
  std::vector<float> weight_scale_;
  std::vector<float> output_scale_;
  std::vector<int32_t> output_zero_point_;
};

}  // namespace tilefold::python
