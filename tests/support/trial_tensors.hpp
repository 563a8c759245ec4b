// The tensors and post-ops of a random trial of an operation that networks use.
#pragma once

#include <bit>
#include <cmath>
#include <deque>
#include <random>

#include "ops/core/call.hpp"
#include "ops/core/post_op_chain.hpp"
#include "tests/support/laid_tensor.hpp"
#include "tests/support/random_post_op.hpp"

namespace tilefold::impl {

// Runs the workers one after another, the last first.
inline Resources workers_in_turn(int count) {
  const auto backwards = [](void*, int32_t jobs, Job job, void* argument) {
    while (jobs-- > 0) job(argument, jobs);
  };
  return {{backwards, nullptr, count}};
}

// Draws a type and a layout, in which any axis may be innermost. A tensor that is only read may be
// broadcast along any of them.
inline Tensor draw_layout(const Shape& shape, bool is_written) {
  Tensor tensor{nullptr, shape, {}, draw_from({Type::f32, Type::f32, Type::bf16, Type::f16})};
  std::vector<int> order(shape.rank);  // Innermost first.
  std::iota(order.rbegin(), order.rend(), 0);
  if (shape.rank > 1 && one_in(2)) {
    const auto innermost = order.end() - (one_in(2) ? 2 : draw(1, shape.rank));
    std::rotate(order.begin(), innermost, innermost + 1);
  }
  const bool broadcasts = !is_written && one_in(3);
  int64_t stride = one_in(10) ? 2 : 1;
  for (const int axis : order) {
    if (broadcasts && one_in(2)) continue;
    tensor.strides[axis] = one_in(20) ? -stride : stride;
    stride *= shape[axis] + (one_in(6) ? 3 : 0);
  }
  return tensor;
}

inline std::vector<PostOpSetting> draw_call_post_ops(int64_t most) {
  std::vector<PostOpSetting> post_ops(draw(0, most));
  for (PostOpSetting& op : post_ops) {
    op.kind = draw_post_op_kind(one_in(2));
    if (op.kind == PostOpKind::sum) op.kind = PostOpKind::linear;
    if (takes_operand(op.kind)) continue;
    op.alpha = draw_from({0.5F, 1.F});
    op.beta = draw_from({1.F, 2.F});
  }
  return post_ops;
}

// Gives each tensor guarded memory, and keeps a dense f32 twin of it.
class TrialTensors {
 public:
  struct Pair {
    LaidTensor laid;
    std::vector<float> values;  // In logical order.

    Tensor dense() { return Tensor::dense(values.data(), laid.tensor().shape); }
  };

  Pair& add_result(const Tensor& layout) {
    const auto edge = random_() % 2 == 0 ? LaidTensor::Edge::start : LaidTensor::Edge::end;
    return pairs_.emplace_back(Pair{{layout, edge}, std::vector<float>(layout.shape.elements())});
  }

  // Its values are whole numbers up to `most` in size, times `unit`.
  Pair& add(const Tensor& layout, int most, float unit) {
    Pair& pair = add_result(layout);
    for (void* element : pair.laid.elements()) {
      write_value(element, layout.type, unit * float(int(random_() % (2 * most + 1)) - most));
    }
    std::ranges::transform(pair.laid.elements(), pair.values.begin(),
                           [&](const void* element) { return read_value(element, layout.type); });
    return pair;
  }

 private:
  std::minstd_rand random_;
  std::deque<Pair> pairs_;
};

// Says what is wrong unless a result is its twin, rounded, and nothing beside it was written.
inline std::string difference_from_twin(const TrialTensors::Pair& result) {
  const Type type = result.laid.tensor().type;
  for (size_t i = 0; i < result.values.size(); ++i) {
    uint32_t rounded = 0;
    write_value(&rounded, type, result.values[i]);
    const void* const element = result.laid.elements()[i];
    const float got = read_value(element, type);
    if (std::isnan(got) ? std::isnan(result.values[i]) : read_bits(element, type) == rounded) {
      continue;
    }
    return concat("element ", i, " is ", got, ", but ", result.values[i], " when all is dense");
  }
  return result.laid.was_written_cleanly() ? "" : "stray writes";
}

}  // namespace tilefold::impl
