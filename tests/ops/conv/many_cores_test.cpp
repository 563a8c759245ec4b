// Tests plans for more cores than any test machine has, by counting their work without running it.
#include <numeric>

#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/layer.hpp"
#include "ops/conv/planning/explain.hpp"
#include "ops/conv/training.hpp"
#include "ops/conv/winograd/terms.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "tests/support/backends.hpp"

namespace tilefold::impl::conv {
namespace {

struct ResNetLayer {
  int64_t inputs;
  int64_t outputs;
  int64_t size;
  int64_t taps = 1;
  int64_t stride = 1;
};

constexpr std::array<ResNetLayer, 23> kResNet50{
    {{3, 64, 224, 7, 2},     {64, 64, 56},    {64, 64, 56, 3},       {64, 256, 56},
     {256, 64, 56},          {256, 128, 56},  {128, 128, 56, 3, 2},  {128, 512, 28},
     {256, 512, 56, 1, 2},   {512, 128, 28},  {128, 128, 28, 3},     {512, 256, 28},
     {256, 256, 28, 3, 2},   {256, 1024, 14}, {512, 1024, 28, 1, 2}, {1024, 256, 14},
     {256, 256, 14, 3},      {1024, 512, 14}, {512, 512, 14, 3, 2},  {512, 2048, 7},
     {1024, 2048, 14, 1, 2}, {2048, 512, 7},  {512, 512, 7, 3}}};

// The time until the last task ends, if each goes to the first worker that is free.
int64_t span_of(const std::vector<int64_t>& tasks, int workers) {
  std::vector<int64_t> ends(workers);
  for (const int64_t task : tasks) *std::ranges::min_element(ends) += task;
  return std::ranges::max(ends);
}

// The multiplications of each task, in rounds between which all workers meet.
std::vector<std::vector<int64_t>> rounds_of(const Problem& problem, const Panels& panels,
                                            const Scheme& scheme) {
  std::vector<std::vector<int64_t>> rounds(1);
  if (const auto* direct = std::get_if<DirectScheme>(&scheme.method)) {
    const Grid grid(with_long_rows(problem).along_axes(&Axis::output), direct->block);
    for (int64_t task = 0; task < grid.count() * panels.count(); ++task) {
      int64_t work = panels[task % panels.count()].width;
      for (const Range& range : grid[task / panels.count()]) work *= range.size();
      rounds[0].push_back(work);
    }
    return rounds;
  }
  const WinogradScheme& winograd = *scheme.winograd();
  const int64_t tiles = Tiling(problem, winograd.tile).count();
  for (int64_t block = 0; block * winograd.block < tiles; ++block) {
    const int64_t size = nth_block(tiles, winograd.block, block).size();
    if (winograd.schedule == Schedule::fused) {
      rounds[0].push_back(size);
      continue;
    }
    const int64_t positions = winograd.schedule == Schedule::spread ? winograd.tile.positions() : 1;
    const int64_t portions = ceil_div(size, winograd.portion);
    const int64_t sweeps = ceil_div(panels.count(), winograd.panels);
    std::vector<int64_t>& tasks = rounds.emplace_back(sweeps * positions * portions);
    for (int64_t i = 0; i < std::ssize(tasks); ++i) {
      tasks[i] = nth_block(size, winograd.portion, i % portions).size() *
                 nth_block(panels.count(), winograd.panels, i / portions / positions).size();
    }
  }
  return rounds;
}

// Under 10 microseconds a worker, waking them all costs more than it gains.
TEST(Planner, KeepsManyCoresBusyOnResNet50) {
  constexpr double kLargeEnough = 25'000;  // Cycles for each worker.
  int judged = 0;
  for (const Cpu& cpu : {Cpu{kAvx2}, Cpu{.target = kAvx512, .tuning = {.l2_bytes = 1 << 20}}}) {
    for (const auto& [inputs, outputs, size, taps, stride] : kResNet50) {
      const Geometry geometry({4, {outputs, inputs, taps, taps}},
                              {.stride = {stride, stride}, .same_padding = true});
      const Problem base = geometry.base_problem(Pass::forward, Type::f32);
      const Shape input{4, {1, inputs, size, size}};
      const Problem problem =
          geometry.with_tensors(base, Pass::forward, Tensor::dense(nullptr, input, 1),
                                Tensor::dense(nullptr, geometry.output_shape(input), 1));
      const Menu menu{true, choose_tiles(base, cpu, kHuge, true)};
      for (const int workers : {16, 64}) {
        if (choose_scheme(problem, menu, cpu, 1).cycles < kLargeEnough * workers) continue;
        const Scheme scheme = choose_scheme(problem, menu, cpu, workers);
        int64_t work = 0;
        int64_t span = 0;
        for (const std::vector<int64_t>& tasks : rounds_of(problem, Panels(problem, cpu), scheme)) {
          work += std::accumulate(tasks.begin(), tasks.end(), int64_t{0});
          span += span_of(tasks, scheme.workers);
        }
        const Description description = describe(scheme, problem, cpu);
        EXPECT_GE(double(work) / double(span * workers), 0.85)
            << inputs << " to " << outputs << " channels at " << size << " for " << workers << ": "
            << description.name << ", " << description.details;
        ++judged;
      }
    }
  }
  EXPECT_GT(judged, 75);
}

// These have so few channels that only slices can make the tasks.
TEST(Planner, GivesEachOfManyCoresASliceOfANarrowWeightGradient) {
  constexpr int kWorkers = 16;
  const Cpu cpu{kAvx2};
  for (const auto& [inputs, outputs, size, taps, stride] :
       {ResNetLayer{3, 64, 224, 7, 2}, {32, 32, 224, 3}, {16, 16, 224, 3}}) {
    const TrainingLayer layer({4, {outputs, inputs, taps, taps}},
                              {.stride = {stride, stride}, .same_padding = true}, cpu);
    const Shape input{4, {2, inputs, size, size}};
    const GradientProblem problem =
        layer.gradient_problem_of({Pass::backward_weights, Tensor::dense(nullptr, input, 1),
                                   Tensor::dense(nullptr, layer.output_shape(input), 1),
                                   Tensor::dense(nullptr, layer.weight_shape())},
                                  cpu);
    const GradientScheme scheme =
        choose_gradient_scheme(problem, layer.menu(problem), cpu, kWorkers);
    const int64_t at_once = scheme.order.schedule == Schedule::fused ? scheme.order.slices : 1;
    EXPECT_GE(at_once * GradientParts(Panels(problem, cpu), scheme).count(), kWorkers)
        << describe(scheme, problem, cpu).details;
  }
}

}  // namespace
}  // namespace tilefold::impl::conv
