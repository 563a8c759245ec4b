#include "cli/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <string_view>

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

Fault check_problem(const Problem& problem, const Tamper& tamper) {
  // The data must suit the algorithm, which only a layer can tell.
  const inspect::Explanation chosen = explain_problem(problem);
  const bool exact = problem.operation == Operation::conv && !chosen.winograd;
  const Data data(problem, exact ? Values::integers : Values::reals, Memory::guarded);
  const std::vector<size_t> inputs = fingerprint(data);

  const std::unique_ptr<Layer> layer = make_layer(problem, data.parameters);
  const GuardedBuffer scratch(layer->scratch_bytes());
  layer->run(data.activations(), scratch.bytes());
  if (tamper) tamper(data, scratch.bytes());

  if (fingerprint(data) != inputs) return "an input was changed";
  if (!scratch.margin_intact()) return "memory before the scratch was written";
  const std::vector<Truth> truths = truths_of(problem, data, chosen.winograd);
  for (size_t i = 0; i < truths.size(); ++i) {
    if (const Fault fault = compare(data.results[i], truths[i])) {
      return fmt::format("{} ({})", *fault, chosen.plan.name);
    }
    if (!only_elements_written(data.results[i].array)) {
      return fmt::format("memory outside the {} was written", data.results[i].name);
    }
  }
  return std::nullopt;
}

}  // namespace

int check(const Request& request, Console& console, const Tamper& tamper) {
  set_num_threads(request.options.threads);
  size_t done = 0;
  size_t failed = 0;
  for (const Problem& problem : request.problems) {
    console.progress(done++, request.problems.size(), problem.text());
    const std::string again = reproducer(problem);
    const CrashNote note(fmt::format("\nFAILED: crashed\n  {}\n", again));
    Fault fault;
    try {
      fault = check_problem(problem, tamper);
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
