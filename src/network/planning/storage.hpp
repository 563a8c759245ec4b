// Decides where each value lies. Where it can, a value's producer writes it straight into a
// concatenation, a padded value or the caller's output, which then needs no copy.
#pragma once

#include "network/planning/fusion.hpp"

namespace tilefold::impl::network {

class Storage {
 public:
  Storage(const Program& program, const Shapes& shapes, const Schedule& schedule,
          std::span<const Tensor> outputs);

  // Gives the view to which a value is to be written. The first to ask for a buffer sets its
  // layout.
  View place(Id value, const Order& order);

  // Makes a buffer in the arena that is no value's own.
  View temporary(const Shape& shape, Type type, const Order& order);

  const std::vector<int64_t>& buffer_bytes() const { return buffer_bytes_; }

 private:
  using Corner = std::array<int64_t, kMaxRank>;

  // A value lies at `corner` of the outermost value that contains it, its root.
  struct Home {
    Id root = kNoNode;
    Corner corner{};
  };

  // A value that a concatenation takes, and where along the axis it starts.
  struct Part {
    Id value;
    int64_t start;
  };

  std::vector<Part> parts_of(Id concat, int axis) const;
  bool is_there_already(Id concat, int axis, std::span<const Part> parts);
  Id first_to_house(Id concat, std::span<const Part> parts) const;
  void house(Id value, Id container, const Corner& corner);
  Home home_of(Id value) const {
    return homes_[value].root != kNoNode ? homes_[value] : Home{value};
  }

  const std::vector<Node>& nodes_;
  const Shapes& shapes_;
  const std::vector<int>& readers_;
  std::vector<bool> is_movable_;  // Its producer can write it anywhere, and it has no home yet.
  std::vector<Id> concats_;       // In the order in which they run.
  std::vector<Home> homes_;
  std::vector<std::optional<View>> roots_;
  std::vector<int64_t> buffer_bytes_;
};

}  // namespace tilefold::impl::network
