// The epilogue takes finished sums through the post-ops, of which the bias is the first, and stores
// them. Every direct kernel ends in it, and so does Winograd's output transform.
#pragma once

#include <optional>
#include <vector>

#include "jit/builder.hpp"
#include "kernels/common/post_op.hpp"

namespace tilefold::impl {

struct Epilogue {
  // The layout of one tensor, as strides in elements. That of the channels is 1, or 0 for an
  // operand that is the same in each. Any other sets the vectors apart, and leaves each one's lanes
  // adjacent.
  struct Access {
    int64_t row = 0;
    int64_t column = 0;
    int64_t channel = 1;
    Type type = Type::f32;
    int64_t sheet = 0;
  };

  std::vector<PostOp> post_ops;
  std::vector<Access> tensors;  // The output, then the operands.

  // The sums are s32, not f32. They go to an s32 output as they are if there are no post-ops.
  bool integer_sums = false;
};

// A register tile: rows x columns pixels, each with enough vectors for `channels`.
struct TileShape {
  int rows = 1;
  int columns = 1;
  int channels = 1;
};

// Where a tile lies: an argument field that points to one pointer for each of the epilogue's
// tensors, and the distance from there. An absent coordinate is 0.
struct TilePlace {
  size_t tensors_field = 0;
  std::optional<jit::Int> row{};
  std::optional<jit::Int> column{};
  std::optional<jit::Int> channel{};
  std::optional<jit::Int> sheet{};
  int first_channel = 0;  // Added to `channel`.

  // The kernel keeps vectors beside the tile's, so a formula gets only math::kMathRegisters.
  bool holds_other_vectors = false;
};

// A tile may fill all vector registers but these.
constexpr int kEpilogueRegisters = 4;

// Whether a formula takes only a few instructions and registers.
bool is_simple(const PostOp& op);

// Whether so many sums would go through memory, in loops that take four integer registers.
bool parks_sums(const Epilogue& epilogue, int64_t count);

// Records the epilogue of one tile. `sums` are in the order [row][column][vector].
void finish_tile(jit::Builder& k, const Epilogue& epilogue, const TileShape& shape,
                 const TilePlace& place, std::vector<jit::Vec> sums);

// Loads one vector of the bias, which must be the first operand.
jit::Vec load_bias(jit::Builder& k, const Epilogue& epilogue, const TilePlace& place, int lanes);

// Asks for the lines that finish_tile would touch, so many columns further on.
void prefetch_tile(jit::Builder& k, const Epilogue& epilogue, const TileShape& shape,
                   const TilePlace& place, int64_t columns_ahead);

}  // namespace tilefold::impl
