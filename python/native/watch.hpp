// Notices, at every call of a model, whether what was packed is still what the model holds.
#pragma once

#include <array>
#include <vector>

#include "dlpack.hpp"

namespace tilefold::python {

/// The state of some dense PyTorch tensors on the CPU: where each lies, how many writes PyTorch has
/// counted, and a few of its values, which give away the whole updates that PyTorch does not count.
class Watch {
 public:
  /// It keeps their memory alive, but not the objects.
  explicit Watch(const nb::list& tensors);

  bool matches(const nb::list& tensors) const;

 private:
  static constexpr int64_t kSamples = 3;
  using Values = std::array<uint32_t, kSamples>;

  struct State {
    Values samples() const;

    nb::object alias;
    uintptr_t address;
    std::optional<int64_t> version{};  // Tensors that were made in inference mode have none.
    size_t element_bytes = 0;          // 0 if it has no samples.
    std::array<const std::byte*, kSamples> places{};
    Values values{};
  };

  std::vector<State> states_;
};

/// Whether `contents` still is each dict followed by its very values.
bool dicts_hold(const nb::list& dicts, const nb::list& contents);

}  // namespace tilefold::python
