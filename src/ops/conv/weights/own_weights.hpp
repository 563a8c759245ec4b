// Holds a layer's copy of its weights, which direct kernels read as it is, and Winograd's forms of
// it. The copy is in f32 or in the words of a narrow product; bf16 weights have both where the CPU
// multiplies bf16.
#pragma once

#include <atomic>
#include <functional>
#include <list>

#include "kernels/common/finite.hpp"
#include "ops/conv/geometry.hpp"
#include "ops/conv/winograd/weights.hpp"
#include "ops/core/plan_cache.hpp"

namespace tilefold::impl::conv {

class OwnWeights {
 public:
  OwnWeights(const Tensor& weights, const Geometry& geometry, const Problem& problem,
             const Cpu& cpu);

  const Word* words_for(Type input) const;
  const Word* floats() const { return as_words(floats_.floats()); }  // None for int8.
  std::string_view bytes() const;  // Those from which all its forms follow.
  int64_t panel_size() const { return panels_.size; }
  const int32_t* tap_sums() const { return tap_sums_.data(); }  // [tap][column], for u8s8.
  bool finite() const { return finite_; }
  bool splits_pairs() const { return splits_pairs_; }
  int64_t largest_sum() const { return largest_sum_; }

  // The transformed weights are made when they are first asked for, by any thread.
  const Word* transformed(const Tile& tile) const;

  // Replaces the weights, which nothing else may use meanwhile. A fork finds all of the change or
  // none, and that includes what `finish` does.
  void replace(const Tensor& weights, const Resources& resources,
               const std::function<void()>& finish);

 private:
  struct Form {
    Terms terms;
    WeightTransform transform;
    Buffer planes;
    std::unique_ptr<std::atomic<int64_t>> panels_done = std::make_unique<std::atomic<int64_t>>();
  };

  struct Repacking {
    Packer pack;
    FiniteCheck is_finite;
    Scratch space;
    Slot<Word> spare;
  };

  bool is_int8() const { return is_integer(panels_.product); }
  int64_t spare_words() const { return is_int8() ? depth_ * panels_.widest() : 0; }
  int64_t checked_largest_sum(const Tensor& weights) const;
  bool can_split(const Tensor& weights) const;
  void store(const Packer& pack, const Tensor& weights, bool splits, const Panel& panel,
             Word* spare);
  void sum_taps(const Word* piece, const Panel& panel);
  const Form* find(const Tile& tile) const;
  const Form& form_for(const Tile& tile) const;
  std::span<float> piece(const Panel& panel) const;
  const Word* in_pairs(const Panel& panel, Word* spare) const;
  void transform(const Form& form, int64_t index, Word* spare) const;

  const Geometry& geometry_;
  Panels panels_;                       // They are cut for an input of the weights' type.
  std::optional<Panels> split_panels_;  // The same cut, if the shape allows pairs to be split.
  Target target_;
  int64_t depth_;  // The weights in one filter.
  int64_t largest_sum_;
  Buffer floats_;
  Buffer words_;
  std::optional<WordPacker> pack_words_;
  std::vector<int32_t> tap_sums_;
  bool finite_ = true;
  bool splits_pairs_ = false;
  PlanCache<Repacking> repackings_;

  // The forms are read and changed under the quick lock, and made under the slow one.
  ForkSafeLocks& locks_ = ForkSafeLocks::next();
  mutable std::list<Form> forms_;
};

}  // namespace tilefold::impl::conv
