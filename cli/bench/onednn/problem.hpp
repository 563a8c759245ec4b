// States a problem in oneDNN's terms, and lets it choose an implementation.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "cli/bench/peer.hpp"

namespace tilefold::cli::onednn {

using Desc = dnnl::memory::desc;

const dnnl::engine& engine();

Desc as_given(const Format& format);
Desc channels_last(const Format& format);

// The weights as oneDNN orders them: ([group,] output, input, kernel...), transposed or not.
Format peer_weights(const Problem& problem);

// Calls visit(layer, its parameters, the flag of its arguments) for the problem, or for each of its
// layers. The second is oneDNN's post-op dw.
template <class Visit>
void for_each_layer(const Problem& problem, const Parameters& parameters, const Visit& visit) {
  if (problem.layers.empty()) return visit(problem, parameters, 0);
  visit(problem.layers[0], parameters.layers[0], 0);
  visit(problem.layers[1], parameters.layers[1], DNNL_ARG_ATTR_POST_OP_DW);
}

// Calls visit(argument, quantizer, mask of values that vary) for each tensor. The input of the
// post-op dw has the scale of the first layer's output.
template <class Visit>
void for_each_quantized(const Problem& problem, const PerTensor<Quantizer>& values, int flag,
                        const Visit& visit) {
  if (flag == 0) visit(DNNL_ARG_SRC, values.input, 1 << problem.axis);
  visit(flag | DNNL_ARG_WEIGHTS, values.weights, problem.shape.groups > 1 ? 3 : 1);
  visit(flag | DNNL_ARG_DST, values.output, 1 << problem.axis);
}

/// The implementation that oneDNN chose for a problem.
struct Choice {
  dnnl::primitive_desc_base own;   // Null if there is nothing to compare with.
  dnnl::primitive_desc forward{};  // That of the forward pass, which a gradient may depend on.
  bool reads_input = false;        // A gradient reads the forward pass's input, not a workspace.
  bool layouts_are_given = false;  // The layouts are part of the problem, so no others are tried.
};

/// Throws dnnl::error if oneDNN refuses the problem.
Choice choose_implementation(const Problem& problem, const Parameters& parameters,
                             PeerLayout layout);

}  // namespace tilefold::cli::onednn
