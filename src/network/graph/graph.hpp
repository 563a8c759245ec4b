// A graph holds a network's nodes as the caller added them, and translates between the caller's
// values and its own. A node can read only earlier ones, so there is never a cycle.
#pragma once

#include <atomic>
#include <string>

#include "base/error.hpp"
#include "network/graph/node.hpp"

namespace tilefold::impl::network {

// These are the C ABI's limits.
constexpr int kMostNodes = 100'000;
constexpr int kMostEnds = 256;  // Inputs, and outputs.

// What the caller has for a value or a size. A value holds its graph's serial and its node's
// number.
using Handle = int64_t;

class Graph {
 public:
  explicit Graph(const Cpu& cpu);

  const Cpu& cpu() const { return cpu_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& operator[](Id id) const { return nodes_[id]; }
  const std::vector<Id>& inputs() const { return inputs_; }
  const std::vector<Id>& outputs() const { return outputs_; }

  // These refuse a handle that is not one of this graph's tensors, or sizes. `role` is for that.
  Id value_of(Handle handle, std::string_view role = "the input") const;
  Size size_of(Handle handle, std::string_view role) const;

  Handle handle_of(int number) const;
  const std::string& label_of(int number) const { return labels_[entries_[number].label]; }

  void set_label(std::string_view label);
  void add_output(Handle handle);

  // Adds one of the caller's nodes. make() appends its parts, and gives the one with its value. If
  // that fails, the graph is as it was, and the error names the node.
  template <class Make>
  Handle add(std::string_view name, const Make& make) {
    const size_t before = nodes_.size();
    begin_entry(name);
    try {
      naming(std::ssize(entries_) - 1, [&] { finish_entry(make()); });
    } catch (...) {
      nodes_.erase(nodes_.begin() + before, nodes_.end());
      entries_.pop_back();
      throw;
    }
    return handle_of(nodes_.back().number);
  }

  Id append(Node node);

  // Calls body(), and has any refusal name the node with this number.
  template <class Body>
  void naming(int number, const Body& body) const {
    try {
      body();
    } catch (const InvalidArgument& error) {
      refuse(mention(number), ": ", error.what());
    }
  }
  std::string mention(int number) const;

  // Refuses all further changes, and lets go of the weights and constants. What is left suffices to
  // work out shapes.
  void fix() noexcept;

 private:
  // One of the caller's nodes.
  struct Entry {
    std::string_view name;
    size_t label;
    Id value = kNoNode;
  };

  void require_open() const;
  void begin_entry(std::string_view name);
  void finish_entry(Id value);
  Id node_of(Handle handle, std::string_view role) const;

  Cpu cpu_;
  int64_t serial_;
  std::vector<Node> nodes_;
  std::vector<Entry> entries_;
  std::vector<std::string> labels_{1};  // The last is in use.
  std::vector<Id> inputs_;
  std::vector<Id> outputs_;
  std::atomic<bool> is_fixed_ = false;
};

}  // namespace tilefold::impl::network
