#include "network/graph/graph.hpp"

namespace tilefold::impl::network {
namespace {

// A value is kFirstHandle + serial * kNumbers + number.
constexpr Handle kFirstHandle = Handle{1} << 62;
constexpr int64_t kNumbers = 1 << 20;
constexpr int64_t kSerials = int64_t{1} << 40;
static_assert(kMostNodes < kNumbers);

bool is_value(Handle handle) {
  return Range{kFirstHandle, kFirstHandle + kSerials * kNumbers}.contains(handle);
}

int64_t next_serial() {
  static constinit std::atomic<int64_t> serials = 0;
  return serials++ % kSerials;
}

// A message has little room, and must keep it for the rule. The cut falls between characters.
std::string shortened(const std::string& label) {
  size_t length = 120;
  if (label.size() <= length) return label;
  while (length > 0 && (label[length] & 0xc0) == 0x80) --length;
  return label.substr(0, length) + "...";
}

}  // namespace

Graph::Graph(const Cpu& cpu) : cpu_(cpu), serial_(next_serial()) {}

Handle Graph::handle_of(int number) const { return kFirstHandle + serial_ * kNumbers + number; }

Id Graph::node_of(Handle handle, std::string_view role) const {
  if (!is_value(handle)) refuse(role, " is ", handle, ", but it must be a value that a node gave");
  const auto [serial, number] = std::div(handle - kFirstHandle, kNumbers);
  if (serial != serial_) refuse(role, " is a value of another network, but it must be of this one");
  if (number >= std::ssize(entries_) || entries_[number].value == kNoNode) {
    refuse(role, " is node ", number,
           ", which is not there yet, but a node reads only earlier ones, so that no cycle forms");
  }
  return entries_[number].value;
}

Id Graph::value_of(Handle handle, std::string_view role) const {
  const Id id = node_of(handle, role);
  if (nodes_[id].is<node::Extent, node::Arithmetic>()) {
    refuse(role, " is ", mention(nodes_[id].number), ", a size, but it must be a tensor");
  }
  return id;
}

Size Graph::size_of(Handle handle, std::string_view role) const {
  if (!is_value(handle)) return {handle};
  const Id id = node_of(handle, role);
  if (!nodes_[id].is<node::Extent, node::Arithmetic>()) {
    refuse(role, " is ", mention(nodes_[id].number), ", a tensor, but it must be a size");
  }
  return {0, id};
}

std::string Graph::mention(int number) const {
  const std::string& label = label_of(number);
  return concat("node ", number, " (", entries_[number].name,
                label.empty() ? "" : concat(" \"", shortened(label), "\""), ")");
}

void Graph::require_open() const {
  if (is_fixed_) refuse("the network has been called, so its graph can no longer change");
}

void Graph::set_label(std::string_view label) {
  require_open();
  const bool is_taken = !entries_.empty() && entries_.back().label + 1 == labels_.size();
  if (is_taken) {
    labels_.emplace_back(label);
  } else {
    labels_.back() = label;
  }
}

void Graph::add_output(Handle handle) {
  require_open();
  const Id id = value_of(handle, "the output");
  if (outputs_.size() == kMostEnds) refuse("a network has at most ", kMostEnds, " outputs");
  outputs_.push_back(id);
}

void Graph::begin_entry(std::string_view name) {
  require_open();
  if (entries_.size() == kMostNodes) {
    refuse("node ", kMostNodes, " (", name, "): a network has at most ", kMostNodes, " nodes");
  }
  entries_.push_back({name, labels_.size() - 1});
}

void Graph::finish_entry(Id value) {
  if (nodes_[value].is<node::Input>()) {
    if (inputs_.size() == kMostEnds) refuse("a network has at most ", kMostEnds, " inputs");
    inputs_.push_back(value);
  }
  entries_.back().value = value;
}

Id Graph::append(Node node) {
  node.number = static_cast<int>(entries_.size()) - 1;
  if (node.name.empty()) node.name = entries_.back().name;
  nodes_.push_back(std::move(node));
  return static_cast<Id>(nodes_.size()) - 1;
}

void Graph::fix() noexcept {
  is_fixed_ = true;
  for (Node& each : nodes_) {
    if (auto* conv = each.as<node::Conv>()) conv->filters.reset();
    if (auto* literal = each.as<node::Literal>()) literal->constant.reset();
  }
}

}  // namespace tilefold::impl::network
