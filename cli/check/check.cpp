#include "cli/check/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <string_view>
#include <tuple>

#include "cli/check/compare.hpp"
#include "cli/check/crash_note.hpp"
#include "cli/ops/core/driver.hpp"
#include "cli/ops/core/layer.hpp"
#include "cli/text.hpp"
#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

std::string reproducer(const Problem& problem) {
  std::string line =
      fmt::format("TILEFOLD_ISA={} tilefold check --threads={}", isa(), get_num_threads());
  for (const std::string& word : problem.words) line.append(" ").append(shell_word(word));
  return line;
}

// Hashes of all that the library may only read, so that a write to any of it shows.
std::vector<size_t> fingerprint(const Data& data) {
  std::vector<size_t> hashes;
  for (const Array& array : data.sources) {
    const std::string_view bytes(reinterpret_cast<const char*>(array.data()), array.bytes().size());
    hashes.push_back(array.margin_intact() ? std::hash<std::string_view>()(bytes) : 0);
  }
  return hashes;
}

bool padding_is_zero(const Array& output) {
  const Format& format = output.format();
  if (format.block == 1) return true;
  Shape padding = format.padded_shape();
  padding[1] -= format.shape[1];
  bool zero = true;
  for_each_index(padding, [&](Index index) {
    index[1] += format.shape[1];
    for (const std::byte byte : output.element(index)) zero = zero && byte == std::byte{0};
  });
  return zero;
}

// Whether the gaps and the margin of a result still hold poison. This poisons its elements too.
bool only_elements_written(const Array& output) {
  const Shape shape = output.format().padded_shape();
  const auto size = static_cast<int64_t>(number_type(output.format().type).bytes);
  if (std::ssize(output.bytes()) == size * element_count(shape)) return output.margin_intact();
  for_each_index(
      shape, [&](const Index& index) { std::ranges::fill(output.element(index), kPoisonByte); });
  return output.margin_intact() && is_poison(output.bytes());
}

// Whether all of an 8-bit output was written. There, poison is an ordinary value, so a second run
// starts from zeros and must end the same.
bool every_byte_written(const Layer& layer, const Data& data) {
  const Format& format = data.output.format();
  if (number_type(format.type).bytes > 1 || data.old_output.data() != nullptr) return true;
  const Array again(format, Memory::aligned);
  layer.run({data.input.data(), again.data()}, {});
  if (std::memcmp(again.data(), data.output.data(), again.bytes().size()) == 0) return true;
  bool same = true;  // They may differ only in the gaps.
  for_each_index(format.shape, [&](const Index& index) {
    same = same && again.element(index)[0] == data.output.element(index)[0];
  });
  return same;
}

// Keeps the reference's sums for the last convolution, since they are the slow part of a check and
// a problem's variants come one after another. The sums do not depend on layouts, and depend on the
// algorithm and the post-ops only through the data.
class SampledSums {
 public:
  const std::vector<Point>& of(const Problem& problem, Values values, const Result& result,
                               const Truth& truth) {
    const Key key{
        problem.shape,
        problem.has_bias,
        problem.post_ops.empty(),
        values,
        problem.direction.pass,
        problem.zero_points.input,
        problem.scales,
        {problem.input.type, problem.weights.type, problem.bias.type, problem.output.type}};
    if (key != key_ || !problem.has_weights()) by_result_.clear();
    key_ = key;
    std::vector<Point>& points = by_result_[result.name];
    if (points.empty()) points = sample_sums(truth, result.array.format().shape);
    return points;
  }

 private:
  using Key = std::tuple<ConvShape, bool, bool, Values, int32_t, std::optional<Policy>, Policies,
                         std::array<int32_t, 4>>;

  Key key_;
  std::map<std::string_view, std::vector<Point>> by_result_;
};

Fault check_run(const Problem& problem, SampledSums& sums, const Tamper& tamper) {
  const Values values = problem.driver->checked_on(problem);
  const Data data(problem, values, Memory::guarded);
  const std::unique_ptr<Layer> layer = make_layer(problem, data.parameters);
  const inspect::Explanation chosen = layer->explain();
  const std::vector<size_t> inputs = fingerprint(data);

  const GuardedBuffer scratch(layer->scratch_bytes());
  layer->run(data.activations(), scratch.bytes());
  if (tamper) tamper(data, scratch.bytes());

  if (fingerprint(data) != inputs) return "an input was changed";
  if (!scratch.margin_intact()) return "memory before the scratch was written";
  const std::vector<Truth> truths = problem.driver->truths(problem, data);
  for (size_t i = 0; i < truths.size(); ++i) {
    const Result& result = data.results[i];
    if (const Fault fault =
            compare(result, truths[i], sums.of(problem, values, result, truths[i]))) {
      return fmt::format("{} ({})", *fault, chosen.plan.name);
    }
    if (!padding_is_zero(result.array)) {
      return fmt::format("the last block of the {} is not padded with zeros", result.name);
    }
    if (!every_byte_written(*layer, data)) return "the output depends on what it held before";
    if (!only_elements_written(result.array)) {
      return fmt::format("memory outside the {} was written", result.name);
    }
  }
  return std::nullopt;
}

Fault check_problem(const Problem& problem, SampledSums& sums, const Tamper& tamper) {
  Fault fault = check_run(problem, sums, tamper);
  const bool narrow = number_type(problem.output.type).highest < 1e5;
  if (fault || !problem.is_int8() || !narrow || varies(problem.scales.weights)) return fault;
  // Most sums of full-range data lie beyond that output's range, so the problem runs again with
  // scales that bring them into it.
  Problem scaled = problem;
  scaled.scales.weights = Policy{.mask = 1};
  fault = check_run(scaled, sums, tamper);
  return fault ? Fault("with wei:per_oc among the scales, " + *fault) : fault;
}

}  // namespace

int check(const Request& request, Console& console, const Tamper& tamper) {
  set_num_threads(request.options.threads);
  size_t done = 0;
  size_t failed = 0;
  SampledSums sums;
  for (const Problem& problem : request.problems) {
    console.progress(done++, request.problems.size(), problem.text());
    const std::string again = reproducer(problem);
    const CrashNote note(fmt::format("\nFAILED: crashed\n  {}\n", again));
    Fault fault;
    try {
      fault = check_problem(problem, sums, tamper);
    } catch (const std::bad_alloc&) {
      fault = "out of memory";
    } catch (const std::exception& error) {
      fault = error.what();
    }
    if (fault) {
      ++failed;
      console.print(fmt::format("FAILED: {}\n  {}\n", *fault, again));
    }
  }
  console.print(fmt::format("{} passed, {} failed, {} skipped ({})\n{}", done - failed, failed,
                            request.skipped_count(), isa(), request.skipped_lines()));
  if (done == 0) console.note("Nothing was checked.\n");
  return failed == 0 && done > 0 ? 0 : 1;
}

}  // namespace tilefold::cli
