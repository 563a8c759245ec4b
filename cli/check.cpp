#include "cli/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <string_view>
#include <tuple>

#include "cli/compare.hpp"
#include "cli/crash_note.hpp"
#include "cli/layer.hpp"
#include "cli/text.hpp"
#include "cli/truth.hpp"

namespace tilefold::cli {
namespace {

std::string reproducer(const Problem& problem) {
  std::string line =
      fmt::format("TILEFOLD_ISA={} tilefold check --threads={}", isa(), get_num_threads());
  for (const std::string& word : problem.words) line.append(" ").append(shell_word(word));
  return line;
}

// Changes if anything that the library may only read does.
std::vector<size_t> fingerprint(const Data& data) {
  std::vector<size_t> hashes;
  for (const Array& array : data.sources) {
    const std::string_view bytes(reinterpret_cast<const char*>(array.view().data),
                                 array.floats().size_bytes());
    hashes.push_back(array.margin_intact() ? std::hash<std::string_view>()(bytes) : 0);
  }
  return hashes;
}

// Poisons the elements; all the memory around and between them should still be so.
bool only_elements_written(const Array& output) {
  const std::span<float> floats = output.floats();
  if (std::ssize(floats) == element_count(output.view().shape)) return output.margin_intact();
  output.fill([] { return std::bit_cast<float>(kPoison); });
  return output.margin_intact() && std::all_of(floats.begin(), floats.end(), [](float value) {
           return std::bit_cast<uint32_t>(value) == kPoison;
         });
}

// The reference is the slow part of a check, and a problem's variants come one after another. Its
// sums do not depend on layouts, and on the algorithm and the post-ops only through the data.
class SampledSums {
 public:
  const std::vector<Point>& of(const Problem& problem, Values values, const Result& result,
                               const Truth& truth) {
    const Key key{problem.shape, problem.has_bias, problem.post_ops.empty(), values,
                  problem.direction.pass};
    if (key != key_ || problem.operation != Operation::conv) by_result_.clear();
    key_ = key;
    std::vector<Point>& points = by_result_[result.name];
    if (points.empty()) points = sample_sums(truth, result.array.view().shape);
    return points;
  }

 private:
  using Key = std::tuple<ConvShape, bool, bool, Values, int32_t>;

  Key key_;
  std::map<std::string_view, std::vector<Point>> by_result_;
};

Fault check_problem(const Problem& problem, SampledSums& sums, const Tamper& tamper) {
  // The data must suit the algorithm, which only a layer can tell.
  const inspect::Explanation chosen = explain_problem(problem);
  const bool exact = problem.operation == Operation::conv && !chosen.winograd;
  const Values values = exact ? Values::integers : Values::reals;
  const Data data(problem, values, Memory::guarded);
  const std::vector<size_t> inputs = fingerprint(data);

  const std::unique_ptr<Layer> layer = make_layer(problem, data.parameters);
  const GuardedBuffer scratch(layer->scratch_bytes());
  layer->run(data.activations(), scratch.bytes());
  if (tamper) tamper(data, scratch.bytes());

  if (fingerprint(data) != inputs) return "an input was changed";
  if (!scratch.margin_intact()) return "memory before the scratch was written";
  const std::vector<Truth> truths = truths_of(problem, data, chosen.winograd);
  for (size_t i = 0; i < truths.size(); ++i) {
    const Result& result = data.results[i];
    if (const Fault fault =
            compare(result, truths[i], sums.of(problem, values, result, truths[i]))) {
      return fmt::format("{} ({})", *fault, chosen.plan.name);
    }
    if (!only_elements_written(result.array)) {
      return fmt::format("memory outside the {} was written", result.name);
    }
  }
  return std::nullopt;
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
