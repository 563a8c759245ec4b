// Writes the operations that only move elements as copies between views.
#pragma once

#include "network/graph/shapes.hpp"
#include "network/planning/action.hpp"

namespace tilefold::impl::network {

// Gives a constant of this shape and type, which takes no memory.
View zeros_like(const View& view);

class Copies {
 public:
  Copies(std::vector<Action>& actions, const Cpu& cpu);

  // Each of these appends actions, but none for elements that are in their place already.
  void copy(const View& from, const View& to) const;
  void pad(const node::Pad& pad, const Shapes& shapes, View from, const View& to) const;
  void shuffle(const node::Shuffle& shuffle, const View& from, const View& to) const;
  void convert(const node::Convert& convert, const View& from, const View& to) const;

 private:
  std::vector<Action>& actions_;
  std::shared_ptr<const Operation> reorderer_;
};

}  // namespace tilefold::impl::network
