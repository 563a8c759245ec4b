// The base class of tilefold.Conv and tilefold.ConvTranspose. Python parses the options when a
// layer is made, and a call then comes straight here.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <tuple>
#include <vector>

#include "arrays.hpp"
#include "scales.hpp"
#include "turns.hpp"

namespace tilefold::python {

/// A post-op's kind, alpha, beta, zero point and operand, which is None if it comes with each call.
using Step = std::tuple<int32_t, float, float, int32_t, std::optional<nb::object>>;

/// Converts the steps to post-ops, whose operands refer to `views`.
std::vector<PostOp> to_post_ops(const std::vector<Step>& steps, Views& views);

class Layer {
 public:
  /// `steps` become the post-ops of `options`.
  static Layer create(nb::handle weights, nb::handle bias, ConvOptions options,
                      const std::vector<Step>& steps);

  nb::object call(nb::handle x, nb::handle operands, Destination destination,
                  const ScaleKeywords& keywords) const;
  void prepare(nb::handle x, nb::handle operands, Destination destination,
               const ScaleKeywords& keywords) const;
  Dims output_shape(const Dims& input_shape) const;
  void set_weights(nb::handle weights, nb::handle bias);

 private:
  Layer(Conv conv, size_t rank, bool reads_output)
      : conv_(std::move(conv)), rank_(rank), reads_output_(reads_output) {}

  void require_batch_axis(const Dims& input_shape) const;
  void require_no_sum() const;

  Conv conv_;
  size_t rank_;
  bool reads_output_;
  mutable Turns turns_;
};

}  // namespace tilefold::python
