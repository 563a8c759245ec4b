// A view is a tensor in a plan: it has a layout, and a place in memory that each call supplies.
// Slices, transposes, broadcasts and most reshapes are only other views of the same memory.
#pragma once

#include <array>
#include <optional>

#include "base/arithmetic.hpp"
#include "base/tensor.hpp"

namespace tilefold::impl::network {

// A permutation of a tensor's axes. As a layout, it lists them from the outermost in memory. The
// entries from the rank on keep their places.
using Order = std::array<int, kMaxRank>;

constexpr Order kRowMajor{0, 1, 2, 3, 4};

Order channels_last(int rank);
Order order_of(const Tensor& tensor);
Order inverse(const Order& order);

// As everywhere in the library, an axis of one element gets the stride 0.
Tensor dense(const Shape& shape, Type type, const Order& order);

Shape permuted(const Shape& shape, const Order& axes);

// Gives the shape with axes of one element in front, as broadcasting adds them.
Shape with_rank(const Shape& shape, int rank);

// The indices start, start + step and so on, along one axis.
struct Run {
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;
};

enum class Memory { constant, input, output, arena };

struct View {
  Memory memory{};
  int index = 0;       // Which input, output or buffer of the arena.
  int64_t offset = 0;  // In bytes, from that or from a constant's data.
  Tensor tensor{};

  const Shape& shape() const { return tensor.shape; }
  bool shares_memory_with(const View& other) const {
    return memory == other.memory && index == other.index && tensor.data == other.tensor.data;
  }
  bool is_laid_out_as(const View& other) const {
    return offset == other.offset && tensor.is_like(other.tensor);
  }

  View permuted(const Order& axes) const;  // Axis i of the result is axes[i].
  View sliced(int axis, const Run& run) const;
  View broadcast_to(const Shape& shape) const;

  // Gives none if the elements would have to move.
  std::optional<View> reshaped(const Shape& shape) const;

  // Gives the layout nearest to its own in which it could be reshaped.
  Order order_for_reshaping(const Shape& shape) const;
};

inline Tensor without_data(const View& view) { return view.tensor; }

// Gives the view of a call's input or output.
inline View callers(Memory memory, int index, Tensor tensor) {
  tensor.data = nullptr;
  return {memory, index, 0, tensor};
}

}  // namespace tilefold::impl::network
