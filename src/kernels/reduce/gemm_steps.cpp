#include "kernels/reduce/gemm_steps.hpp"

#include <algorithm>
#include <vector>

namespace tilefold::impl {
namespace {

class GemmStepWriter {
 public:
  GemmStepWriter(jit::Builder& k, const GemmSteps& steps)
      : k_(k),
        steps_(steps),
        height_(std::ssize(steps.rows)),
        width_(std::ssize(steps.sums) / height_) {}

  void write() {
    if (!k_.target().multiplies_lanes) return by_broadcasts();
    if (steps_.count > 1 && height_ <= most_rows_for_steps(k_.target(), width_)) {
      return by_lanes_of_rows();
    }
    for (int step = 0; step < steps_.count; ++step) by_lanes_of_column(step);
  }

 private:
  void by_broadcasts() {
    const jit::Vec last = weights_at(0, width_ - 1);
    // One register takes the row's value, and one the product if it is added separately. Weights
    // that find none are read again for each row.
    const int busy = k_.target().instructions_for(steps_.product);
    const int64_t held =
        std::min<int64_t>(width_, k_.target().registers - std::ssize(steps_.sums) - busy) - 1;
    std::vector<jit::Vec> weights;
    for (int64_t j = 0; j + 1 < width_; ++j) {
      weights.push_back(j < held ? weights_at(0, j)
                                 : k_.operand(steps_.weights + j * k_.vector_bytes(), k_.lanes()));
    }
    weights.push_back(last);
    for (int64_t i = 0; i < height_; ++i) {
      const std::optional<jit::Address>& row = steps_.rows[i];
      if (!row) continue;
      if (width_ == 1 && !is_integer(steps_.product)) {
        add(i, 0, last, k_.broadcast_operand(*row));
        continue;
      }
      const jit::Vec value = k_.broadcast(*row);
      for (int64_t j = 0; j < width_; ++j) add(i, j, value, weights[j]);
    }
  }

  // Each row has a register with its words of all the steps, and the weights pass through the rest.
  void by_lanes_of_rows() {
    std::vector<jit::Vec> words(height_);
    for (int64_t i = 0; i < height_; ++i) {
      if (const auto& row = steps_.rows[i]) words[i] = k_.load(*row, steps_.count);
    }
    const int64_t at_once = std::min(width_, spare() - height_);
    for (int step = 0; step < steps_.count; ++step) {
      for (int64_t first = 0; first < width_; first += at_once) {
        const std::vector weights = load_weights(step, {first, std::min(first + at_once, width_)});
        for (int64_t j = 0; j < std::ssize(weights); ++j) {
          for (int64_t i = 0; i < height_; ++i) {
            if (steps_.rows[i]) add(i, first + j, words[i].lane(step), weights[j]);
          }
        }
      }
    }
  }

  // Rows whose words are adjacent, as in a weight gradient, share a load.
  void by_lanes_of_column(int step) {
    const int64_t at_once = std::min(width_, spare() - 1);
    for (int64_t first = 0; first < width_; first += at_once) {
      const std::vector weights = load_weights(step, {first, std::min(first + at_once, width_)});
      for (int64_t i = 0, count = 1; i < height_; i += count) {
        count = adjacent_rows(i);
        const std::optional<jit::Address>& row = steps_.rows[i];
        if (!row) continue;
        const jit::Vec words = k_.load(*row + step * kFloatBytes, static_cast<int>(count));
        for (int64_t j = 0; j < std::ssize(weights); ++j) {
          for (int lane = 0; lane < count; ++lane)
            add(i + lane, first + j, words.lane(lane), weights[j]);
        }
      }
    }
  }

  int64_t adjacent_rows(int64_t first) const {
    const auto follows = [&](int64_t i) {
      const std::optional<jit::Address>& before = steps_.rows[i - 1];
      const std::optional<jit::Address>& row = steps_.rows[i];
      return before && row && row->base.id == before->base.id &&
             row->offset == before->offset + kFloatBytes;
    };
    int64_t count = 1;
    while (count < k_.lanes() && first + count < height_ && follows(first + count)) ++count;
    return count;
  }

  // Gives the registers for rows and weights. A product of s16 needs one itself.
  int64_t spare() const {
    return k_.target().registers + k_.target().reserved_registers - std::ssize(steps_.sums) -
           int{steps_.product == Product::s16};
  }

  jit::Vec weights_at(int step, int64_t vector) {
    return k_.load(steps_.weights + (step * steps_.weight_step + vector * k_.vector_bytes()),
                   vector + 1 < width_ ? k_.lanes() : std::min(steps_.last_lanes, k_.lanes()));
  }

  std::vector<jit::Vec> load_weights(int step, Range vectors) {
    std::vector<jit::Vec> weights;
    for (int64_t j = vectors.begin; j < vectors.end; ++j) weights.push_back(weights_at(step, j));
    return weights;
  }

  void add(int64_t row, int64_t vector, jit::Vec a, jit::Vec b) {
    k_.accumulate(steps_.sums[row * width_ + vector], a, b, steps_.product);
  }

  jit::Builder& k_;
  const GemmSteps& steps_;
  int64_t height_;
  int64_t width_;
};

}  // namespace

int64_t most_rows_for_steps(const Target& target, int64_t vectors) {
  const int for_weights = vectors == 1 ? 3 : 2;  // With a product of s16, which copies its factors.
  return (target.registers + target.reserved_registers - for_weights) / (vectors + 1);
}

void accumulate_tile(jit::Builder& k, const GemmSteps& steps) { GemmStepWriter(k, steps).write(); }

}  // namespace tilefold::impl
