// A part is one stage's work for one block of a pipeline, as a call of its layer on small views.
// There is a part for each kind of block, so their number does not grow with the image.
#pragma once

#include <unordered_map>

#include "network/pipeline/cut.hpp"

namespace tilefold::impl::network {

struct Part {
  Action action;  // It has no plan if the stage has finished already.
  Box input{};    // The pixels that it reads.

  // Before it runs, so many bytes at the end of the stage's buffer move to this place in it.
  int64_t kept_bytes = 0;
  int64_t kept_place = 0;
};

// In the stages' views, buffer i of the arena is a worker's own for stage i's output.
class Parts {
 public:
  Parts(std::span<const Stage> stages, const Point& block, int workers);

  // Blocks are numbered so that neighbours along the rolling axis follow each other.
  int64_t blocks() const { return volume(counts_); }
  Point place_of(int64_t block) const;
  bool can_roll(const Point& place) const { return place[rolling_] > 0; }

  // Gives a part for each stage. They are for the first block of this one's kind.
  const std::vector<Part>& at(const Point& place, bool rolls) const;
  const std::vector<std::vector<Part>>& all() const { return by_kind_; }

  const Cut& cut(int axis) const { return cuts_[axis]; }
  int64_t buffer_bytes(size_t stage) const { return buffer_bytes_[stage]; }

 private:
  using Spans = std::array<std::vector<Span>, kAxes>;  // For each axis and stage.

  template <class Visit>
  void for_each_kind(int workers, const Visit& visit) const;
  View in_buffer(const Spans& spans, size_t stage, const Box& box) const;
  Part part_of(const Spans& spans, size_t stage) const;
  void plan(Part& part, const Spans& spans, size_t stage,
            std::unordered_map<std::string, std::shared_ptr<const Plan>>& plans) const;

  std::span<const Stage> stages_;
  int rolling_;
  std::array<Cut, kAxes> cuts_;
  Point counts_{};
  Point kinds_{};
  std::vector<int64_t> buffer_bytes_;
  std::vector<std::vector<Part>> by_kind_;  // [kind on each axis][whether it rolls]
};

}  // namespace tilefold::impl::network
