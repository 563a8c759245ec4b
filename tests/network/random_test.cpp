// Random graphs give the results of their nodes one by one, and of the formulas, however they are
// called. TILEFOLD_TEST_EFFORT multiplies their number.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "tests/network/judge.hpp"
#include "tests/network/random_graph.hpp"

namespace tilefold::graphs {
namespace {

constexpr int kUsualCount = 250;

// Calls the network with other sizes and values, and tells whether its nodes took them.
bool run_on_larger_inputs(const Trial& trial) {
  Graph larger;
  std::vector<ConstTensor> shapes;
  for (const Id input : trial.graph().inputs()) {
    Shape shape = trial.graph().shape(input);
    if (input == 0) {
      ++shape[0];
      shape.back() *= 3;
    }
    larger.input(shape, trial.graph().type(input), 1);
    shapes.push_back({{nullptr, trial.graph().type(input)}, shape});
  }
  std::vector<Dims> results;
  try {
    results = trial.network().output_shapes(shapes);
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), TILEFOLD_INVALID_ARGUMENT) << error.what();
    return false;
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const Type type = trial.graph().type(trial.graph().outputs()[i]);
    larger.output(larger.constant({results[i].begin(), results[i].end()}, type));
  }
  trial.run(larger, {.brings_scratch = false});
  return true;
}

// What the graphs of one test have shown. It would pass for little if these were rare.
struct Tally {
  std::map<std::string, int> invited;
  std::map<std::string, int> fused;
  int outputs = 0;
  int sharp_outputs = 0;  // Their tolerance is under a thousandth of their size.
  int resized = 0;
  int piped = 0;

  void add(const Trial& trial, const RandomGraph& drawn) {
    const std::vector<Step> steps = trial.steps();
    for (const auto& [fusion, nodes] : drawn.invitations) {
      if (!trial.is_needed(nodes.back())) continue;
      ++invited[fusion];
      if (std::ranges::all_of(nodes, [&](Id node) { return trial.is_absorbed(steps, node); })) {
        ++fused[fusion];
      }
    }
    const std::vector<Dense> wanted = formula_outputs(trial.graph());
    for (size_t i = 0; i < wanted.size(); ++i, ++outputs) {
      if (trial.tolerances()[i] < 1e-3 * wanted[i].peak()) ++sharp_outputs;
    }
  }
};

// Tells which way of calling the network changes its results, or gives "".
std::string change_of_bits(const Trial& trial, uint64_t seed, Tally& tally) try {
  const std::vector<Dense> plain = trial.run();
  std::string change = difference(trial.run({.threads = 2 + int(seed % 3)}), plain);
  if (!change.empty()) return "on more threads, " + change;
  change = difference(trial.run({.layouts = seed}), plain);
  if (!change.empty()) return "in other layouts, " + change;

  if (const Trial piped(trial.graph(), seed); std::ranges::any_of(piped.steps(), is_pipeline)) {
    ++tally.piped;
    change = difference(piped.run({.layouts = seed, .threads = 1 + int(seed % 3)}), plain);
    if (!change.empty()) return "depth first, " + change;
  }

  const Trial used(trial.graph());
  if (run_on_larger_inputs(used)) ++tally.resized;
  change = difference(used.run({.brings_scratch = false}), plain);
  return change.empty() ? "" : "after another call, " + change;
} catch (const std::exception& error) {
  return std::string("in another call, ") + error.what();
}

TEST(RandomGraphs, AgreeWithTheirNodesAndTheFormulasAndKeepTheirBits) {
  const char* const effort = std::getenv("TILEFOLD_TEST_EFFORT");
  const char* const only = std::getenv("TILEFOLD_TEST_GRAPH");  // The seed of one to repeat.
  const int count =
      only != nullptr ? 1 : int(kUsualCount * (effort != nullptr ? std::stod(effort) : 1));
  Tally tally;
  int failures = 0;
  for (int i = 1; i <= count && failures < 10; ++i) {
    const uint64_t seed = only != nullptr ? std::stoull(only) : i;
    const RandomGraph drawn = random_graph(seed);
    const Trial trial(drawn.graph);
    std::string fault = fault_of(trial);
    if (fault.empty()) fault = change_of_bits(trial, seed, tally);
    if (fault.empty()) {
      tally.add(trial, drawn);
    } else {
      ++failures;
      ADD_FAILURE() << "TILEFOLD_TEST_GRAPH=" << seed << ": " << fault << trial.text();
    }
  }
  set_num_threads(0);
  if (count < kUsualCount || failures > 0) return;

  EXPECT_EQ(tally.invited.size(), 12);
  for (const auto& [fusion, invited] : tally.invited) {
    EXPECT_GE(tally.fused[fusion], std::max(invited / 4, 3)) << fusion;
  }
  EXPECT_GT(tally.sharp_outputs, tally.outputs / 3);
  EXPECT_GT(tally.resized, count / 3);
  EXPECT_GT(tally.piped, count / 20);
}

}  // namespace
}  // namespace tilefold::graphs
