// What the command must know of an operation to list, explain, check and time it.
//
// Each operation fills in a Driver, as benchdnn calls it, in a file in cli/ops/, and
// drivers.hpp lists them all. Its formula is in reference/, and its peer in bench/onednn/.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/ops/core/data.hpp"
#include "cli/ops/core/layer.hpp"
#include "cli/ops/core/problem_reader.hpp"
#include "cli/ops/core/truth.hpp"

namespace tilefold::cli {

/// One of the values that --alg can choose.
struct NamedAlgorithm {
  std::string_view names;  // Its spellings. Messages show the first.
  int32_t value;
};

/// The value of a last algorithm, which names those that benchdnn has and the library lacks.
inline constexpr int32_t kLacking = -1;

/// Each list of names here is separated by spaces.
struct Driver {
  using Distribution = Array::Draw (*)(const Problem&, Values);

  /// The flag --NAME selects the driver.
  std::string_view name;
  /// The keys of a descriptor. Without any, a descriptor is a shape such as 2x16x3x3.
  std::string_view keys{};
  /// How many shapes it may have, with colons between them.
  size_t most_shapes = 1;
  /// Those of the keys whose values need not be whole numbers.
  std::string_view real_keys{};
  /// The flags of settings.cpp that it takes, besides those that every driver does.
  std::string_view flags{};
  /// The first is the default.
  std::span<const NamedAlgorithm> algorithms{};

  /// Fills in the reader's problem. If this is null, the driver's problems are read but skipped.
  void (*read)(ProblemReader&) = nullptr;
  /// Makes the library's object for the problem.
  std::unique_ptr<Layer> (*layer)(const Problem&, const Parameters&) = nullptr;

  /// The values of the input and, where a problem has them, of the weights and of the output's
  /// gradient.
  Distribution input = nullptr;
  Distribution weights = nullptr;
  Distribution grad_output = nullptr;
  /// The kind of values that `check` uses. Integers suit an operation that can be exact.
  Values (*checked_on)(const Problem&) = [](const Problem&) { return Values::integers; };
  /// What each of the data's results should hold. They may refer to the problem and the data.
  std::vector<Truth> (*truths)(const Problem&, const Data&) = nullptr;

  /// The driver that takes its place for BWD_D and BWD_DW, if those are another operation.
  const Driver* gradient = nullptr;

  /// The algorithm with that spelling, or null.
  const NamedAlgorithm* find_algorithm(std::string_view spelling) const;
  /// The algorithms as a message lists them: "auto, direct and wino".
  std::string algorithm_list() const;
};

}  // namespace tilefold::cli
