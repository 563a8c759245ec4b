// Cuts a pipeline along one axis. The last stage's output is cut into blocks, and each earlier
// stage computes what the later ones need for a block.
#pragma once

#include "network/pipeline/stage.hpp"

namespace tilefold::impl::network {

// The shortest block after which every stage's windows and tiles repeat. A block is a multiple of
// it, or else the whole axis.
struct Period {
  std::vector<int64_t> steps;  // The outputs by which each stage advances.
  std::vector<int64_t> halos;  // The outputs that each must hold beyond those.
  int64_t reach = 0;           // The periods that the widest halo of any input spans.

  int64_t length() const { return steps.back(); }
};

// Gives none if the axis cannot be cut.
std::optional<Period> period_of(std::span<const Stage> stages, int axis);

inline Range shifted(Range range, int64_t by) { return {range.begin + by, range.end + by}; }

// What one stage does for one block.
struct Span {
  Range computed;
  Range held;  // In its buffer. The outputs before the computed ones are left from the last block.
  Range input;

  bool operator==(const Span&) const = default;
};

// All blocks but a few at the ends are of one kind: they differ only by a shift.
class Cut {
 public:
  Cut() = default;
  Cut(std::span<const Stage> stages, int axis, int64_t block);

  int64_t count() const { return count_; }
  int64_t kinds() const { return count_ - (inner_.size() - 1); }
  int64_t first_of_kind(int64_t kind) const {
    return kind <= inner_.begin ? kind : kind + inner_.size() - 1;
  }

  // A block lies `shift` blocks after the first of its kind.
  int64_t shift(int64_t index) const { return inner_.contains(index) ? index - inner_.begin : 0; }
  int64_t kind(int64_t index) const {
    return index < inner_.end ? index - shift(index) : index - (inner_.size() - 1);
  }

  // These give how far a stage's outputs and its inputs move from one block to the next.
  int64_t output_step(size_t stage) const { return steps_[stage]; }
  int64_t input_step(size_t stage) const {
    return steps_[stage] / stages_[stage].axes[axis_].phases * stages_[stage].axes[axis_].stride;
  }

  // A block that rolls goes on from the one before it. Any other computes its halos.
  std::vector<Span> spans(int64_t index, bool rolls) const;

 private:
  bool is_like_next(int64_t index) const;

  std::span<const Stage> stages_;
  int axis_ = 0;
  int64_t block_ = 1;
  int64_t count_ = 1;
  std::vector<int64_t> steps_;
  Range inner_{0, 1};
};

}  // namespace tilefold::impl::network
