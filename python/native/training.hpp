// The per-call paths of the gradients and of LRN. Python parses the options and caches the layers.
#pragma once

#include <nanobind/nanobind.h>

#include "arrays.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::python {

nb::object backward_data(const TrainingConv& conv, nb::handle grad_out, nb::handle w,
                         const Axes& input_shape, nb::handle out);

nb::object backward_weights(const TrainingConv& conv, nb::handle grad_out, nb::handle x,
                            const Axes& weight_shape, nb::handle out, nb::handle bias_out);

nb::object lrn_forward(const Lrn& lrn, nb::handle x, nb::handle out);
nb::object lrn_backward(const Lrn& lrn, nb::handle grad_out, nb::handle x, nb::handle out);

}  // namespace tilefold::python
