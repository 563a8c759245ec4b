// The values and sizes in a network's graph, and arithmetic on them.
// Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <limits>

#include "tilefold/cpp/layer.hpp"
#include "tilefold/cpp/post_ops.hpp"

namespace tilefold {

/// A number, or one that follows from the extents of values and so is worked out for each call.
/// Its arithmetic is Python's: division rounds down.
class Size {
 public:
  Size(int64_t number) : size_(number) {}
  Size(tilefold_network* network, tilefold_size size) : network_(network), size_(size) {}

  tilefold_size c_size() const { return size_; }

  // At least one of the two must come from a network.
  friend Size operator+(Size a, Size b) { return combine(TILEFOLD_SIZE_ADD, a, b); }
  friend Size operator-(Size a, Size b) { return combine(TILEFOLD_SIZE_SUB, a, b); }
  friend Size operator*(Size a, Size b) { return combine(TILEFOLD_SIZE_MUL, a, b); }
  friend Size operator/(Size a, Size b) { return combine(TILEFOLD_SIZE_DIV, a, b); }
  friend Size operator%(Size a, Size b) { return combine(TILEFOLD_SIZE_MOD, a, b); }
  friend Size min(Size a, Size b) { return combine(TILEFOLD_SIZE_MIN, a, b); }
  friend Size max(Size a, Size b) { return combine(TILEFOLD_SIZE_MAX, a, b); }

 private:
  static Size combine(int32_t kind, Size a, Size b) {
    tilefold_network* const network = a.network_ != nullptr ? a.network_ : b.network_;
    return {network, detail::result_of_c<tilefold_size>(tilefold_network_arithmetic, network, kind,
                                                        a.size_, b.size_)};
  }

  tilefold_network* network_ = nullptr;
  tilefold_size size_;
};

/// A place past the end of any axis, for slices.
inline constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

/// Stands for the result of one node. It must not outlive its network.
class Value {
 public:
  Value() = default;
  Value(tilefold_network* network, tilefold_value value) : network_(network), value_(value) {}

  int rank() const {
    int32_t rank = 0;
    detail::call_c(tilefold_network_value, network_, value_, &rank, nullptr);
    return rank;
  }

  Type type() const {
    return static_cast<Type>(
        detail::result_of_c<int32_t>(tilefold_network_value, network_, value_, nullptr));
  }

  Size extent(int axis) const {
    return {network_,
            detail::result_of_c<tilefold_size>(tilefold_network_extent, network_, value_, axis)};
  }

  /// Adds a node that applies a post-op to each element.
  Value apply(const PostOp& post_op) const { return apply(post_op, {network_, 0}); }

  /// Likewise for a post-op that lacks its operand. The two values are broadcast together.
  Value apply(const PostOp& post_op, Value operand) const {
    const std::vector<PostOp> steps{post_op};
    return {network_,
            detail::result_of_c<tilefold_value>(tilefold_network_apply, network_, value_,
                                                detail::CPostOps(steps).data(), operand.value_)};
  }

  friend Value operator+(Value a, Value b) { return a.apply(PostOp::add(), b); }
  friend Value operator-(Value a, Value b) { return a.apply(PostOp::sub(), b); }
  friend Value operator*(Value a, Value b) { return a.apply(PostOp::mul(), b); }
  friend Value operator/(Value a, Value b) { return a.apply(PostOp::div(), b); }
  friend Value operator+(Value a, float b) { return a.apply(PostOp::add(b)); }
  friend Value operator-(Value a, float b) { return a.apply(PostOp::sub(b)); }
  friend Value operator*(Value a, float b) { return a.apply(PostOp::mul(b)); }
  friend Value operator/(Value a, float b) { return a.apply(PostOp::div(b)); }

  tilefold_value c_value() const { return value_; }

 private:
  tilefold_network* network_ = nullptr;
  tilefold_value value_ = 0;
};

namespace detail {

inline tilefold_value to_c(Value value) { return value.c_value(); }
inline tilefold_size to_c(Size size) { return size.c_size(); }

}  // namespace detail

}  // namespace tilefold
