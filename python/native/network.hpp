// The native half of tilefold.Network. Python's threads share it, and its values are plain numbers.
#pragma once

#include <vector>

#include "arrays.hpp"

namespace tilefold::python {

/// The caller of each method holds the GIL, which guards the members.
class SharedNetwork {
 public:
  /// Gives the network to add to. It throws while a call runs, since that reads the graph.
  Network& to_build();

  Value value(tilefold_value number) const { return {c_network(), number}; }
  tilefold_network* c_network() const {
    return const_cast<tilefold_network*>(network_.c_network());
  }

  void output(tilefold_value number);
  const std::vector<Type>& output_types() const { return output_types_; }

  /// It remembers the last answer, since finding one takes a pass over all the nodes.
  std::vector<Dims> output_shapes(const std::vector<ConstTensor>& inputs);

  /// Runs work(network) without the GIL, and returns its result.
  template <class Work>
  auto use(const Work& work) {
    const User user(users_);
    const nb::gil_scoped_release unlocked;
    return work(network_);
  }

 private:
  class User {
   public:
    explicit User(int& count) : count_(++count) {}
    User(const User&) = delete;
    User& operator=(const User&) = delete;
    ~User() { --count_; }

   private:
    int& count_;
  };

  Network network_;
  std::vector<Type> output_types_;
  std::vector<ConstTensor> known_inputs_;  // Only their shapes and types are used.
  std::vector<Dims> known_shapes_;
  int users_ = 0;
};

/// Gives a tuple for each step: its label, operations, plan, nodes and seconds.
nb::list to_list(const std::vector<tilefold::Step>& steps);

/// These add the methods that build a network, and those that call it.
void bind_nodes(nb::module_& module, nb::class_<SharedNetwork>& network_class);
void bind_network(nb::module_& module);

}  // namespace tilefold::python
