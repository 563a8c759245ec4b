// The activations: the tensors that pass from layer to layer, and so are not a layer's own.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "cli/bench/timing.hpp"
#include "cli/ops/core/problem.hpp"

namespace tilefold::cli {

/// In a backward pass, `input` and `output` are those tensors' gradients.
struct Activations {
  std::byte* input = nullptr;
  std::byte* output = nullptr;
  std::byte* saved_input = nullptr;  // The forward pass's input, if a data gradient reads it.
};

/// Makes a step that finds what the pass reads in its input buffer, and writes to its output
/// buffer. The counts are the sizes of the problem's input and output in the layouts that `run`
/// takes.
Step make_step(const Problem& problem, std::string plan, size_t input_bytes, size_t output_bytes,
               std::function<void(const Activations&)> run);

}  // namespace tilefold::cli
