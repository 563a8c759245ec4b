#include "cli/bench/bench.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>

#include "cli/bench/peer.hpp"
#include "cli/bench/report.hpp"
#include "cli/bench/timing.hpp"
#include "cli/ops/core/layer.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

// The sides that take turns. The peer runs in two layouts, and is credited with the faster for each
// problem.
enum SideName : uint8_t { kOurs, kPeerChoice, kPeerChannelsLast, kCopy, kSideCount };

// Throws unless the peer's result is close to ours. If either side was set up wrongly, the relative
// error is about 1. Rounding gives far less than the tolerance, even after a post-op that magnifies
// it.
void require_agreement(const Problem& problem, const Result& result, const Array& theirs) {
  const Array& ours = result.array;
  const double tolerance = ours.format().type == TILEFOLD_F32 ? 1e-3 : 2e-2;
  double error = 0;
  double norm = 0;
  // Only some rows are compared, since reading all of a large result takes longer than timing it.
  constexpr int64_t kSampledElements = 1 << 16;
  const Shape& shape = ours.format().shape;
  const int64_t rows_apart =
      1 + element_count(shape) / std::max(kSampledElements, 16 * shape.back());
  Random random(1);
  for_each_row(shape, shape.size() - 1, [&](Index index) {
    if (random.below(rows_apart) != 0) return;
    for (int64_t& column = index[shape.size() - 1]; column < shape.back(); ++column) {
      const double theirs_value = theirs.at(index);
      const double off = ours.at(index) - theirs_value;
      if (!std::isfinite(off)) continue;  // The two differ by design in what they make of NaN.
      error += off * off;
      norm += theirs_value * theirs_value;
    }
  });
  if (error > tolerance * tolerance * norm) {
    throw std::runtime_error("oneDNN's " + std::string(result.name) + " differs from ours on " +
                             problem.text());
  }
}

// A memcpy that moves as many bytes as a pass that touches each of its tensors once.
Step copy_step(const Data& data) {
  size_t bytes = data.results[0].array.bytes().size();
  for (const Array& source : data.sources) bytes += source.bytes().size();
  bytes /= 2;
  return {"memcpy", bytes, bytes,
          [bytes](const std::byte* from, std::byte* to) { std::memcpy(to, from, bytes); }};
}

Step step_of(const Problem& problem, const std::shared_ptr<const Layer>& layer) {
  layer->prepare();
  return make_step(problem, layer->explain().plan.name, problem.input.bytes(),
                   problem.output.bytes(),
                   [layer](const Activations& tensors) { layer->run(tensors, {}); });
}

std::optional<Footprint> footprint_of(const Problem& problem, const Layer& layer) {
  if (!problem.holds_weights()) return std::nullopt;
  const inspect::Explanation plan = layer.explain();
  const size_t weights = plan.winograd ? plan.packed_bytes : problem.weights.bytes();
  return Footprint{plan.winograd ? plan.multiplications : problem.operations / 2,
                   problem.input.bytes() + problem.output.bytes() + weights, plan.packed_bytes,
                   plan.scratch_bytes};
}

Step f32_step(const Problem& problem) {
  const Problem twin = problem.in_f32();
  return step_of(twin, make_layer(twin, Data(twin, Values::reals, Memory::aligned).parameters));
}

std::string peer_name(const Options& options, int threads) {
  if (options.peer == Peer::onednn) return start_peer(threads);
  return options.peer == Peer::f32 ? "Tilefold in f32" : "";
}

// How many layers stand for the problem with --in-sequence. In a network, each occurrence has
// weights of its own. A log does not tell which of its calls shared theirs, so they count as one.
int64_t copies_in_sequence(const Problem& problem) {
  return problem.logged_ms ? 1 : std::max<int64_t>(problem.repeats, 1);
}

// Limits the layers that the *N of names add, which could otherwise use up all memory.
void require_few_copies(const std::vector<Problem>& problems) {
  constexpr double kMaxLayers = 10'000;
  constexpr double kMaxGiB = 4;
  double layers = 0;
  double gib = 0;
  for (const Problem& problem : problems) {
    const auto added = static_cast<double>(copies_in_sequence(problem) - 1);
    layers += added;
    gib += added * static_cast<double>(problem.weight_bytes()) * 0x1p-30;
    if (layers > kMaxLayers || gib > kMaxGiB) {
      throw UsageError(fmt::format(
          "{}: with --in-sequence, the *N of names may add at most {} layers and {} GiB of weights",
          problem.text(), kMaxLayers, kMaxGiB));
    }
  }
}

// Problems that are timed together: a single one, or a whole network.
class Lineup {
 public:
  explicit Lineup(const Options& options) : options_(options) {}

  void add(const Problem& problem) {
    const Data data(problem, Values::reals, Memory::aligned);
    const int64_t copies = options_.in_sequence ? copies_in_sequence(problem) : 1;
    for (int64_t copy = 0; copy < copies; ++copy) {
      Parameters parameters = data.parameters;
      if (copy > 0) {
        parameters.weights = Parameters(problem, Values::reals, Memory::aligned).weights;
      }
      const std::shared_ptr<const Layer> layer = make_layer(problem, parameters);
      add_step(kOurs, problem, step_of(problem, layer));
      if (copy == 0) footprints_[&problem] = footprint_of(problem, *layer);
      if (!problem.multiplies()) add_step(kCopy, problem, copy_step(data));
      if (options_.peer == Peer::f32) add_step(kPeerChoice, problem, f32_step(problem));
      if (options_.peer != Peer::onednn) continue;
      if (copy == 0) layer->run(data.activations(), {});
      add_peer(problem, data, copy == 0);
    }
    problems_.push_back(&problem);
  }

  std::vector<Measurement> measure(const std::function<void(size_t, size_t)>& on_round) {
    if (!peer_layouts_differ_) sides_[kPeerChannelsLast].clear();
    const Budget budget{options_.ms_per_problem * static_cast<double>(problems_.size()),
                        options_.fixed_runs};
    samples_ = time_sides(sides_, budget, on_round);

    std::vector<Measurement> measurements;
    for (const Problem* problem : problems_) {
      Measurement measurement{problem, timing_of(kOurs, problem)};
      measurement.footprint = footprints_.at(problem);
      for (const SideName side : {kPeerChoice, kPeerChannelsLast}) {
        const Timing timing = timing_of(side, problem);
        if (timing.runs > 0 && (!measurement.peer || timing.ms < measurement.peer->ms)) {
          measurement.peer = timing;
        }
      }
      if (const Timing copy = timing_of(kCopy, problem); copy.runs > 0) measurement.copy = copy;
      measurements.push_back(measurement);
    }
    return measurements;
  }

 private:
  void add_step(SideName side, const Problem& problem, const Step& step) {
    steps_of_[{side, &problem}].push_back(sides_[side].size());
    sides_[side].push_back(step);
  }

  void add_peer(const Problem& problem, const Data& data, bool verify) {
    const auto add_layout = [&](SideName side, PeerLayout layout) {
      const std::optional<PeerLayer> layer = make_peer_layer(problem, data, layout);
      if (!layer) return;
      for (size_t i = 0; verify && i < data.results.size(); ++i) {
        require_agreement(problem, data.results[i], layer->results[i]);
      }
      peer_layouts_differ_ = peer_layouts_differ_ || !layer->channels_last;
      add_step(side, problem, layer->step);
    };
    add_layout(kPeerChoice, PeerLayout::its_choice);
    add_layout(kPeerChannelsLast, PeerLayout::channels_last);
  }

  Timing timing_of(size_t side, const Problem* problem) const {
    Timing timing;
    Samples all;
    const auto steps = steps_of_.find({side, problem});
    if (steps == steps_of_.end() || sides_[side].empty()) return timing;
    for (const size_t step : steps->second) {
      timing.plan = sides_[side][step].plan;
      all.insert(all.end(), samples_[side][step].begin(), samples_[side][step].end());
    }
    return {timing.plan, median(all), *std::min_element(all.begin(), all.end()), all.size()};
  }

  Options options_;
  std::vector<const Problem*> problems_;
  std::map<const Problem*, std::optional<Footprint>> footprints_;
  std::vector<Side> sides_ = std::vector<Side>(kSideCount);
  // Where each problem's steps stand on each side.
  std::map<std::pair<size_t, const Problem*>, std::vector<size_t>> steps_of_;
  std::vector<std::vector<Samples>> samples_;
  bool peer_layouts_differ_ = false;
};

}  // namespace

int bench(const Request& request, Console& console) {
  const Options& options = request.options;
  if (options.in_sequence) require_few_copies(request.problems);
  set_num_threads(0);
  const int threads = options.threads > 0
                          ? options.threads
                          : std::clamp(request.logged_threads, 1, get_num_threads());
  set_num_threads(threads);
  BenchReport report(request, peer_name(options, threads));
  console.print(report.header());

  const size_t count = request.problems.size();
  const size_t together = options.in_sequence ? count : 1;
  for (size_t first = 0; first < count; first += together) {
    Lineup lineup(options);
    for (size_t i = first; i < first + together; ++i) {
      console.progress(i, count, request.problems[i].text());
      lineup.add(request.problems[i]);
    }
    const auto on_round = [&](size_t round, size_t rounds) {
      if (options.in_sequence) console.progress(round, rounds, "timing the sequence");
    };
    for (const Measurement& measurement : lineup.measure(on_round)) {
      console.print(report.row(measurement));
    }
  }
  console.print(report.total());
  console.note(request.skipped_lines());
  return 0;
}

}  // namespace tilefold::cli
