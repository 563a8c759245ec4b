// This file describes a convolution's blocks and panels to the output stage.
#pragma once

#include "ops/conv/weights/panels.hpp"
#include "ops/core/output_stage.hpp"

namespace tilefold::impl::conv {

// A block of outputs, with the rest of the call's memory.
struct ConvBlock : OutputBlock {
  ConvBlock(const Box& pixels, Range outputs, const Pointers& memory, std::byte* own)
      : OutputBlock{pixels, outputs, memory.tensors, own}, pointers(memory) {}

  const Pointers& pointers;
};

// Describes blocks of up to so many positions, each with the outputs of all its phases.
inline OutputBlocks output_blocks(const Problem& problem, const Panels& panels,
                                  const Point& positions) {
  return {.extents = problem.elements_of(positions),
          .channels = {panels.run, panels.size},
          .width = panels.widest(),
          .is_aligned = panels.is_aligned(),
          .kernel_steps = problem.elements_of(kEveryRow),
          .integer_sums = problem.is_int8()};
}

}  // namespace tilefold::impl::conv
