// Tests the planner's choices, and its bounds on scratch, for described CPUs.
#include "ops/conv/planning/planner.hpp"

#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/training.hpp"
#include "ops/conv/winograd/weights.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl::conv {
namespace {

Problem layer(int64_t batch, int64_t inputs, int64_t outputs, int64_t size, int64_t taps = 3) {
  Problem problem;
  problem.needs_gemm = taps == 3;
  problem.group_inputs = inputs;
  problem.group_outputs = outputs;
  problem.axes[kBatch] = {batch, batch};
  problem.axes[kHeight] = problem.axes[kWidth] = {size, size, taps, 1, 1, taps / 2};
  problem.input = Strides::dense(problem.along_axes(&Axis::input), inputs);
  problem.tensors = {Strides::dense(problem.along_axes(&Axis::output), outputs)};
  return problem;
}

Problem channels_first(Problem problem) {
  const Point extents = problem.along_axes(&Axis::output);
  const auto strides = [&](int64_t channels) {
    Strides planar = Strides::dense(extents, 1);
    planar.channel = planar.pixel[kBatch];
    planar.pixel[kBatch] *= channels;
    return planar;
  };
  problem.input = strides(problem.group_inputs);
  problem.tensors = {strides(problem.group_outputs)};
  return problem;
}

Problem draw_layer(int64_t taps) {
  return layer(draw(1, 4), draw(1, 1024), draw(1, 1024), draw(1, 256), taps);
}

// The CPU need not be this machine's, either to plan or to generate code for the interpreter.
Cpu draw_cpu() {
  return {.target = draw_from({kAvx2, kAvx512}).interpreted(),
          .tuning = {.l2_bytes = int64_t{256 << 10} << draw(0, 3)}};
}

Problem base_of(Problem problem) {
  problem.axes[kBatch] = {};
  problem.axes[kHeight].output = problem.axes[kWidth].output = 0;
  return problem;
}

Menu menu_for(const Problem& problem, const Cpu& cpu) {
  if (problem.axes[kWidth].taps != 3) return {};
  return {true, choose_tiles(base_of(problem), cpu, kHuge, true)};
}

Tile tile_of(const Scheme& scheme) {
  return scheme.winograd() != nullptr ? scheme.winograd()->tile : Tile{};
}

TEST(Planner, TakesWinogradWhereChannelsPayForTheTransforms) {
  for (const Cpu& cpu : {Cpu{kAvx2}, Cpu{kAvx512}}) {
    const auto chosen = [&](const Problem& p) {
      return tile_of(choose_scheme(p, menu_for(p, cpu), cpu, 1));
    };
    EXPECT_GE(chosen(layer(1, 128, 128, 100)).outputs[kWidth], 4);
    EXPECT_EQ(chosen(layer(1, 3, 64, 512)), Tile{});
  }
}

TEST(Planner, LeavesRegistersForTheWeightsWhereRereadingIsSlow) {
  Cpu cpu{kAvx512};
  const auto tile_pixels = [&](int64_t outputs) {
    return Panels(layer(1, 64, outputs, 56), cpu).tile_pixels(cpu);
  };
  EXPECT_EQ(tile_pixels(64), 7);
  cpu.tuning.avoids_rereading = true;
  EXPECT_EQ(tile_pixels(64), 6);
  EXPECT_EQ(tile_pixels(32), 14);
}

TEST(Planner, KeepsWinogradsBlocksWithinItsShareOfL3) {
  Problem problem = layer(1, 64, 32, 64);
  problem.axes[kDepth] = problem.axes[kHeight];
  problem.input = Strides::dense(problem.along_axes(&Axis::input), 64);
  problem.tensors = {Strides::dense(problem.along_axes(&Axis::output), 32)};
  const Cpu ice_lake{
      .target = kAvx512,
      .tuning = {.l2_bytes = 1280 << 10, .l3_bytes = 48 << 20, .costs = {.l3_share = 1.0 / 12}}};
  const Scheme scheme = choose_scheme(problem, menu_for(problem, ice_lake), ice_lake, 1);
  ASSERT_NE(scheme.winograd(), nullptr);
  EXPECT_LE(scheme.winograd()->tile.positions() * scheme.winograd()->block * 64 * kFloatBytes,
            4 << 20);
}

TEST(Planner, ReadsAPaddedInputInPlaceUnlessAWeightIsNotFinite) {
  Problem problem = layer(1, 48, 48, 7);
  const Cpu cpu{kAvx512};
  const auto is_in_place = [&] {
    const auto scheme = std::get<DirectScheme>(choose_scheme(problem, {}, cpu, 1).method);
    return InputLayout(problem, Panels(problem, cpu), scheme, 48).in_place;
  };
  problem.finite_weights = true;
  EXPECT_TRUE(is_in_place());
  problem.finite_weights = false;
  EXPECT_FALSE(is_in_place());
}

TEST(Planner, StagesAnInputWhosePixelsShareASetOfL1) {
  Cpu cpu{.target = kAvx512, .tuning = {.l2_bytes = 1 << 20, .l3_bytes = 32 << 20}};  // Zen 4.
  cpu.tuning.vector_cycles = 2;
  cpu.tuning.costs.l3_bandwidth = 32;
  cpu.tuning.costs.memory_bandwidth = 7;
  const auto is_in_place = [&](int64_t inputs) {
    Problem problem = layer(1, inputs, 16, 28);
    problem.tensors = {Strides::dense({1, 1, 26, 26}, 16)};
    problem.axes[kHeight] = problem.axes[kWidth] = {28, 26, 3, 1, 1, 0};
    const auto scheme = std::get<DirectScheme>(choose_scheme(problem, {}, cpu, 1).method);
    return InputLayout(problem, Panels(problem, cpu), scheme, inputs).in_place;
  };
  EXPECT_FALSE(is_in_place(1024));
  EXPECT_TRUE(is_in_place(1024 + 16));
}

TEST(Planner, PutsTheChannelsThatFillThemInAPointwiseGradientsLanes) {
  const auto in_lanes = [](int64_t inputs, int64_t outputs, int64_t taps) {
    GradientProblem problem{layer(1, inputs, outputs, 9, taps), {}};
    problem.given_weights.emplace();
    return in_faster_form(problem, kAvx512).group_outputs;
  };
  EXPECT_EQ(in_lanes(144, 24, 1), 144);
  EXPECT_EQ(in_lanes(24, 144, 1), 144);
  EXPECT_EQ(in_lanes(144, 24, 3), 24);
}

TEST(Planner, KeepsWinogradForHalvesUnlessMatricesMultiplyThem) {
  for (const auto& [channels, size] :
       {std::pair{64, 224}, {128, 56}, {256, 56}, {512, 28}, {512, 14}}) {
    auto is_direct = [problem = layer(1, channels, channels, size)](Type type,
                                                                    const Target& target) mutable {
      problem.input.type = problem.weight_type = problem.tensors[0].type = type;
      const Cpu cpu{.target = target, .tuning = {.l2_bytes = 2 << 20}};
      return choose_scheme(problem, menu_for(problem, cpu), cpu, 1).winograd() == nullptr;
    };
    EXPECT_TRUE(is_direct(Type::bf16, kAmx)) << channels << " channels of size " << size;
    EXPECT_FALSE(is_direct(Type::f16, kAmx)) << channels << " channels of size " << size;
    EXPECT_FALSE(is_direct(Type::bf16, kAvx512)) << channels << " channels of size " << size;
    EXPECT_FALSE(is_direct(Type::bf16, kAvx2)) << channels << " channels of size " << size;
  }
}

TEST(Planner, ChoosesTheSameArithmeticForAnyWorkersAndLayout) {
  check_property(100, [] {
    const Problem problem = draw_layer(3);
    const Cpu cpu = draw_cpu();
    const Menu menu = menu_for(problem, cpu);
    const Tile alone = tile_of(choose_scheme(problem, menu, cpu, 1));
    return alone == tile_of(choose_scheme(channels_first(problem), menu, cpu, int(draw(2, 64))))
               ? ""
               : "another tile";
  });
}

TEST(Planner, KeepsAtMostThreeFormsWithinTheLimit) {
  check_property(100, [] {
    const Problem problem = draw_layer(3);
    const Cpu cpu = draw_cpu();
    const Panels panels(problem, cpu);
    const int64_t least = transformed_weight_bytes(panels, {problem, tiles_for(problem).front()});
    int64_t left = least * draw(0, 16) / 2;
    const bool any_fits = left >= least;
    const std::vector<Tile> tiles = choose_tiles(base_of(problem), cpu, left, one_in(2));
    for (const Tile& tile : tiles) left -= transformed_weight_bytes(panels, {problem, tile});
    return left >= 0 && tiles.size() <= 3 && tiles.empty() != any_fits ? "" : "a wrong menu";
  });
}

TEST(Planner, NeedsNoMoreScratchThanItsAllowanceAtAnyBatch) {
  check_property(150, []() -> std::string {
    const Problem small = draw_layer(draw_from({1, 3, 3}));
    const Cpu cpu = draw_cpu();
    const Menu menu = menu_for(small, cpu);
    const bool planar = one_in(2);
    const int64_t allowance =
        scratch_allowance(planar ? channels_first(small) : small, menu, cpu, 1);
    if (allowance > 32 << 20) return "an allowance past 32 MiB";
    Problem problem = layer(draw_from({1, 7, 1000}), small.group_inputs, small.group_outputs,
                            small.axes[kWidth].input, small.axes[kWidth].taps);
    if (planar) problem = channels_first(problem);
    if (scratch_allowance(problem, menu, cpu, 1) != allowance) return "an allowance that grows";
    const Scheme scheme = choose_scheme(problem, menu, cpu, int(draw(1, 2)));
    return make_plan(problem, scheme, cpu)->scratch().bytes() <= scheme.workers * allowance
               ? ""
               : "too much";
  });
}

// A call on dense tensors, without their memory.
Call training_call(const TrainingLayer& conv, Pass pass, const Shape& input, int innermost) {
  const auto dense = [&](const Shape& shape) { return Tensor::dense(nullptr, shape, innermost); };
  return {pass, dense(input), dense(conv.output_shape(input)),
          Tensor::dense(nullptr, conv.weight_shape())};
}

TEST(Planner, GivesAGradientScratchThatIsUnder64MibAndTheSameAtAnyBatch) {
  check_property(100, []() -> std::string {
    const int64_t taps = draw_from({1, 3, 3, 3, 5});
    const int64_t stride = draw_from({1, 1, 2});
    const bool depthwise = one_in(6);
    const int64_t outputs = draw(1, 2048);
    const int64_t inputs = depthwise ? outputs : draw(1, 2048);
    const Settings settings{
        .stride = {stride, stride}, .same_padding = true, .groups = depthwise ? outputs : 1};
    const TrainingLayer conv({4, {outputs, inputs / settings.groups, taps, taps}}, settings,
                             draw_cpu());
    const Pass pass = one_in(2) ? Pass::backward_data : Pass::backward_weights;
    const int64_t size = draw(1, 256);
    const int innermost = one_in(2) ? 1 : -1;
    const auto scratch = [&](int64_t batch) {
      return conv.scratch_bytes(
          training_call(conv, pass, {4, {batch, inputs, size, size}}, innermost));
    };
    if (scratch(1) >= 64 << 20) return concat(scratch(1), " bytes");
    return scratch(draw_from({0, 7, 64, 5000})) == scratch(1) ? "" : "scratch that grows";
  });
}

TEST(Planner, KeepsToThatWithVeryManyTapsChannelsOrPhases) {
  struct Extreme {
    Shape weights;
    Settings settings;
    Shape input;
  };
  const std::vector<Extreme> cases{
      {{5, {1024, 64, 7, 7, 7}}, {.same_padding = true}, {5, {1, 64, 16, 16, 16}}},
      {{4, {32768, 64, 3, 3}}, {.same_padding = true}, {4, {1, 64, 56, 56}}},
      {{5, {64, 64, 1, 1, 1}}, {.stride = {32, 32, 32}}, {5, {1, 64, 128, 128, 128}}},
      {{4, {256, 1, 64, 64}},
       {.stride = {32, 32},
        .padding_before = {16, 16},
        .padding_after = {16, 16},
        .transposed = true,
        .groups = 256},
       {4, {1, 256, 16, 16}}}};
  for (Extreme extreme : cases) {
    const TrainingLayer conv(extreme.weights, extreme.settings, {kAvx512.interpreted()});
    for (const Pass pass : {Pass::backward_data, Pass::backward_weights}) {
      const auto scratch = [&](int64_t batch) {
        extreme.input.extents[0] = batch;
        return conv.scratch_bytes(training_call(conv, pass, extreme.input, -1));
      };
      EXPECT_LT(scratch(1), 64 << 20) << to_text(extreme.weights);
      EXPECT_EQ(scratch(4), scratch(1)) << to_text(extreme.weights);
    }
  }
}

TEST(Planner, KeepsToThatWhenWinogradIsForcedOnVeryLongSums) {
  for (const auto& [inputs, taps] : {std::pair{400, 1023}, {64, 6000}, {4000, 31}}) {
    const TrainingLayer conv({3, {16, inputs, taps}}, {.algorithm = Algorithm::winograd},
                             {kAvx512.interpreted()});
    for (const Pass pass : {Pass::forward, Pass::backward_data, Pass::backward_weights}) {
      const auto scratch = [&, channels = inputs, length = taps + 4](int64_t batch) {
        return conv.scratch_bytes(training_call(conv, pass, {3, {batch, channels, length}}, 1));
      };
      EXPECT_LT(scratch(1), 64 << 20) << taps;
      EXPECT_EQ(scratch(64), scratch(1)) << taps;
    }
  }
}

TEST(Planner, SumsDirectlyOverMorePixelsThanAnyTileAllows) {
  GradientProblem problem{layer(100'000, 1024, 1024, 56), {}};
  problem.given_weights.emplace();
  EXPECT_FALSE(
      choose_gradient_scheme(problem, {false, tiles_for(problem)}, {kAvx512}, 1).order.tile);
}

TEST(Planner, SumsAWeightGradientInOneOrderOnAnyWorkers) {
  check_property(60, [] {
    GradientProblem problem{draw_layer(draw_from({1, 3})), {}};
    problem.given_weights.emplace();
    const Cpu cpu = draw_cpu();
    const Menu menu = menu_for(problem, cpu);
    const GradientOrder alone = choose_gradient_scheme(problem, menu, cpu, 1).order;
    GradientOrder shared = choose_gradient_scheme(problem, menu, cpu, int(draw(2, 64))).order;
    shared.schedule = alone.schedule;  // It leaves the bits alone.
    return shared == alone ? "" : "another order";
  });
}

TEST(Planner, SlicesTheTilesOfSmallWeightsAndSplitsTheChannelsOfLargeOnes) {
  for (const Cpu& cpu : {Cpu{kAvx2}, Cpu{kAvx512}}) {
    const auto chosen = [&](Problem problem) {
      problem.given_weights.emplace();
      return choose_gradient_scheme({problem, {}}, menu_for(problem, cpu), cpu, 1).order;
    };
    const GradientOrder narrow = chosen(layer(8, 32, 32, 200));
    EXPECT_TRUE(narrow.tile && narrow.schedule == Schedule::fused && narrow.slices > 1);
    const GradientOrder wide = chosen(layer(2, 512, 512, 28));
    EXPECT_TRUE(wide.tile && wide.schedule == Schedule::staged);
  }
}

}  // namespace
}  // namespace tilefold::impl::conv
