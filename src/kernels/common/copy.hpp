// Copies rows of pixels, each with all its channels, from one layout and type to another.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "jit/kernel.hpp"

namespace tilefold::impl {

// The layout of one side of a copy. The strides are in elements.
struct RunStrides {
  int64_t pixel = 0;
  int64_t channel = 1;  // From block to block, if there are blocks.
  int64_t row = 0;
  Type type = Type::f32;
  int64_t block = 1;
};

// What a copy does to each element.
enum class Conversion {
  value,       // Keeps its value, and between equal types its bits.
  flip_sign,   // From s8 to u8, adding 128, or back.
  add_offset,  // Between integer types, adding its channel's offset.
};

// A rescaling makes (x - terms[0]) * terms[1] * terms[2] + terms[3] of each value. Those that are
// present come from a table of floats.
struct Rescaling {
  std::array<bool, 4> has_term{};
  int64_t term_stride = 0;
  RunStrides strides{0, 0, 0};  // The terms' strides in the table. None is negative.

  bool empty() const { return has_term == std::array<bool, 4>{}; }
};

struct CopyArguments {
  const void* from;
  void* to;
  const void* table;
  int64_t count;  // The steps along a row.
  int64_t rows = 1;

  // If `tail` is 1, a transposition makes one more step, which is moved by `shift` pixels so that
  // it ends with the row.
  int64_t tail = 0;
  int64_t shift = 0;
};

class Copier {
 public:
  // Runs of `usual_pixels` or more are the fastest. `padding` zeros follow each pixel's channels,
  // which must then be contiguous in `to`, and fill 16 at most with them.
  Copier(const Target& target, int64_t channels, RunStrides from, RunStrides to,
         int64_t usual_pixels, Conversion conversion = Conversion::value,
         const Rescaling& rescaling = {}, int64_t padding = 0);

  // `from` and `to` point to channel `first`, which says where blocks end and where to start in
  // `table`: the s32 offsets, or the rescaling's terms.
  void operator()(const void* from, void* to, int64_t pixels, int64_t rows = 1, int64_t first = 0,
                  const void* table = nullptr) const;

 private:
  struct Step {
    int64_t pixels;
    jit::Kernel<CopyArguments> kernel;
  };

  void copy_blocks(const void* from, void* to, int64_t pixels, int64_t rows, int64_t first,
                   const void* table) const;

  int64_t channels_;
  RunStrides from_;
  RunStrides to_;
  std::vector<Step> steps_;    // The kernels that transpose, the widest first.
  std::optional<Step> plain_;  // There is none where memcpy does the job.
  std::vector<Copier> parts_;  // Copiers of 1, 2, 4... channels that lie within a block.
};

}  // namespace tilefold::impl
