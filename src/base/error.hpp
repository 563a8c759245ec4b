// Refuses a caller's bad input, and builds the messages that say why.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tilefold::impl {

// The exception for a caller's mistake. Any other means a lack of memory, or a fault of ours.
class InvalidArgument : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline std::string to_text(std::string_view text) { return std::string(text); }
std::string to_text(std::integral auto number) { return std::to_string(number); }

std::string to_text(std::floating_point auto number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

// Joins texts, numbers and anything else that has a to_text.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (text.append(to_text(parts)), ...);
  return text;
}

// Throws InvalidArgument. The message should name the argument, its value and the rule it breaks.
template <class... Parts>
[[noreturn, gnu::cold]] void refuse(const Parts&... parts) {
  throw InvalidArgument(concat(parts...));
}

}  // namespace tilefold::impl
