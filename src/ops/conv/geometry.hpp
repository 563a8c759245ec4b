// A geometry holds the shape of a layer's weights and its settings. It checks the shapes of a
// caller's tensors, and makes a Problem from them.
//
// A transposed convolution is the data gradient of an ordinary one with the same weights, with the
// input and the output exchanged. So every pass of either kind is one of three things: that
// ordinary convolution, its adjoint (the data gradient), or its weight gradient.
#pragma once

#include "ops/conv/settings.hpp"
#include "ops/core/call.hpp"

namespace tilefold::impl::conv {

class Geometry {
 public:
  // Validates the shape and the settings. The copy that it keeps has no post-ops.
  Geometry(const Shape& weights, const Settings& settings);

  const Shape& weights() const { return weights_; }
  const Settings& settings() const { return settings_; }

  Shape output_shape(const Shape& input) const;

  // These refuse a tensor of any other shape. `name` is for the message.
  void require_weights(const Shape& shape, const char* name) const;
  void require_bias(const Shape& shape, const char* name) const;
  void require_output(const Shape& shape, const Shape& input, const char* name) const;

  // Refuses a combination of types that no kernel takes.
  static void require_types(Type input, Type weights, Type output);

  // Gives the part of a problem that is the same for every call. Its spatial axes have their taps,
  // but no outputs yet.
  Problem base_problem(Pass pass, Type weight_type) const;

  // Completes a base problem with a call's sizes and strides. The tensors are named as in the
  // forward pass.
  Problem with_tensors(Problem base, Pass pass, const Tensor& input, const Tensor& output) const;

  // Whether each axis of an adjoint has as many phases as its stride, which Winograd needs. An axis
  // with only one window may get another number from `with_tensors`.
  bool has_usual_phases(const Problem& problem) const;

  WeightLayout layout_of(const Tensor& weights, Pass pass) const;

 private:
  bool is_adjoint(Pass pass) const;
  void require_input(const Shape& input) const;
  Axis ordinary_axis(int index, const Shape& input) const;

  Shape weights_;
  Settings settings_;
};

}  // namespace tilefold::impl::conv
