#include "cli/ops/core/driver.hpp"

#include "cli/text.hpp"

namespace tilefold::cli {

const NamedAlgorithm* Driver::find_algorithm(std::string_view spelling) const {
  for (const NamedAlgorithm& algorithm : algorithms) {
    if (is_one_of(spelling, algorithm.names)) return &algorithm;
  }
  return nullptr;
}

std::string Driver::algorithm_list() const {
  std::string list;
  const auto known =
      algorithms.first(algorithms.size() - (algorithms.back().value == kLacking ? 1 : 0));
  for (const NamedAlgorithm& algorithm : known) {
    if (!list.empty()) list += &algorithm == &known.back() ? " and " : ", ";
    list += split(algorithm.names, ' ')[0];
  }
  return list;
}

}  // namespace tilefold::cli
