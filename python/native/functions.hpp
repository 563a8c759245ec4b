// The per-call paths of all but Conv. Python parses the options and caches the layers.
// `threads` is that of HostThreads.
#pragma once

#include "arrays.hpp"
#include "scales.hpp"

namespace tilefold::python {

/// The result is a new PyTorch tensor, by default channels-last if x or w is.
nb::object torch_forward(const TrainingConv& conv, nb::handle x, nb::handle w, nb::handle bias,
                         std::optional<bool> channels_last, int threads);

nb::object backward_data(const TrainingConv& conv, nb::handle grad_out, nb::handle w,
                         const Axes& input_shape, nb::handle out, nb::handle dtype, int threads);

nb::object backward_weights(const TrainingConv& conv, nb::handle grad_out, nb::handle x,
                            const Axes& weight_shape, nb::handle out, nb::handle dtype,
                            nb::handle bias_out, int threads);

nb::object lrn_forward(const Lrn& lrn, nb::handle x, nb::handle out, nb::handle dtype, int threads);
nb::object lrn_backward(const Lrn& lrn, nb::handle grad_out, nb::handle x, nb::handle out,
                        nb::handle dtype, int threads);

nb::object pool_forward(const Pool& pool, nb::handle x, nb::handle operands, nb::handle out,
                        nb::handle dtype);
nb::object max_pool_backward(const Pool& pool, nb::handle grad_out, nb::handle x, nb::handle out,
                             nb::handle dtype);
nb::object avg_pool_backward(const Pool& pool, nb::handle grad_out, const Axes& input_shape,
                             nb::handle out, nb::handle dtype);

nb::object reordered(nb::handle x, std::optional<int32_t> layout, int32_t axis,
                     Destination destination, const ScaleKeywords& keywords);

}  // namespace tilefold::python
