// Resizing against its formula, against itself on dense tensors, and at the edges of its rules.
#include "ops/resize/resize.hpp"

#include <set>

#include "reference/resize.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/trial_tensors.hpp"

namespace tilefold::impl::resize {
namespace {

std::vector<Settings> all_rules() {
  std::vector<Settings> rules{{Mode::linear, Coordinates::pytorch},
                              {Mode::linear, Coordinates::pytorch_corners},
                              {Mode::nearest, Coordinates::pytorch},
                              {Mode::nearest, Coordinates::pytorch_exact}};
  for (int rule = int(Coordinates::half_pixel); rule <= int(Coordinates::asymmetric); ++rule) {
    for (int mode = 0; mode <= int(Mode::nearest_half_up); ++mode) {
      rules.push_back({Mode{mode}, Coordinates{rule}});
    }
  }
  return rules;
}

struct ResizeTrial {
  Settings settings;
  Tensor input;
  Tensor output;
  int workers = 1;

  // `plans` receives the name of the plan that ran.
  std::string fault(const Target& target, std::set<std::string>& plans) const {
    TrialTensors tensors;
    TrialTensors::Pair& from = tensors.add(input, 1000, 0.1F);
    TrialTensors::Pair& to = tensors.add_result(output);
    const Resize resize(settings, {target, {}});
    const Tensor dense = from.dense();
    resize.run({.input = dense, .output = to.dense()});
    const Call call{.input = from.laid.tensor(),
                    .output = to.laid.tensor(),
                    .resources = workers_in_turn(workers)};
    resize.run(call);
    plans.insert(resize.explain(call).plan.name);

    const int rank = input.shape.rank;
    const auto listed = [rank](const auto& numbers, int first) {
      return reference::Shape(numbers.begin() + first, numbers.begin() + rank);
    };
    const reference::Formula formula =
        reference::ResizeReference{int32_t(settings.mode),
                                   int32_t(settings.coordinates),
                                   {settings.scales.begin(), settings.scales.end()},
                                   listed(output.shape.extents, 2)}
            .of({from.values.data(), listed(input.shape.extents, 0), listed(dense.strides, 0)});
    for (size_t i = 0; i < to.values.size(); i += 1 + to.values.size() / 150) {
      reference::Index index{};
      for (int64_t axis = rank - 1, rest = int64_t(i); axis >= 0; --axis) {
        index[axis] = rest % formula.shape[axis];
        rest /= formula.shape[axis];
      }
      const auto [want, slack] = formula.at(index);
      if (std::abs(to.values[i] - want) <= slack) continue;
      return concat("element ", i, " of ", output.shape, " from ", input.shape, " is ",
                    to.values[i], ", but truly ", want);
    }
    return difference_from_twin(to);
  }
};

ResizeTrial draw_resize(int64_t most_channels, int64_t most_pixels) {
  static const std::vector<Settings> kRules = all_rules();
  Settings settings = kRules[draw(0, one_in(2) ? 3 : std::ssize(kRules) - 1)];
  Shape input{int(draw(3, kMaxRank)), {draw(1, 2), draw(1, one_in(2) ? 4 : most_channels)}};
  Shape output = input;
  for (int axis = input.rank - 1; axis >= 2; --axis) {
    const int64_t most = std::max<int64_t>(3, one_in(2) ? most_pixels : most_pixels / 8);
    const double scale = draw_from({0., 0., 0., 0.3, 0.5, 1., 1.05, 1.7, 2., 2.05});
    settings.scales[axis - 2] = scale;
    input.extents[axis] = draw(1, most);
    if (scale > 0 && scale < 1) input.extents[axis] += 3;
    output.extents[axis] =
        scale > 0 ? scaled_extent(settings, axis - 2, input[axis]) : draw(1, most);
    most_pixels /= std::max(input[axis], output[axis]);
  }
  ResizeTrial trial{settings, draw_layout(input, false), draw_layout(output, true),
                    int(draw(1, 3))};
  if (settings.mode != Mode::linear && one_in(2)) {
    trial.input.type = trial.output.type = draw_from({Type::bf16, Type::u8, Type::s32});
  }
  return trial;
}

using Resizes = BackendTest;
ON_ALL_BACKENDS(Resizes);

TEST_P(Resizes, MatchTheFormulaWithTheSameBitsInAnyLayout) {
  std::set<std::string> plans;
  check_property(is_native() ? 150 : 60,
                 [&] { return draw_resize(40, 12).fault(GetParam(), plans); });
  for (const char* name : {"linear", "linear staged", "nearest", "nearest staged"}) {
    EXPECT_TRUE(plans.contains(name) || !has_all_cases()) << name;
  }
  if (!is_native()) return;
  check_property(15, [&] { return draw_resize(5, 3000).fault(GetParam(), plans); });
  check_property(15, [&] { return draw_resize(700, 40).fault(GetParam(), plans); });
}

TEST_P(Resizes, KeepEveryBitOfTheNearestInput) {
  std::array<uint32_t, 4> input{0x7f800001, 0x80000000, 1, 0xffffffff};
  std::array<uint32_t, 8> output{};
  for (const int innermost : {1, 2}) {
    Resize({Mode::nearest}, {GetParam(), {}})
        .run({.input = Tensor::dense(input.data(), {3, {1, 2, 2}}, innermost),
              .output = Tensor::dense(output.data(), {3, {1, 2, 4}})});
    for (int i = 0; i < 8; ++i) {
      EXPECT_EQ(output[i], input[innermost == 1 ? i % 4 / 2 * 2 + i / 4 : i / 2]);
    }
  }
}

// Resizes one row, of an image if the rank is 4.
std::vector<float> resized_row(const Settings& settings, std::vector<float> row, int64_t outputs,
                               int rank = 3) {
  const auto tensor_of = [rank](std::vector<float>& values) {
    Shape shape{rank, {1, 1, 1}};
    shape.extents[rank - 1] = std::ssize(values);
    return Tensor::dense(values.data(), shape);
  };
  std::vector<float> result(outputs);
  Resize(settings, {}).run({.input = tensor_of(row), .output = tensor_of(result)});
  return result;
}

std::vector<float> counting(int64_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.F);
  return values;
}

TEST(Resize, SaysWhichRulesRepeatWhenDoubling) {
  for (Settings settings : all_rules()) {
    bool repeats = true;
    for (const int64_t extent : {1, 2, 7}) {
      const std::vector<float> result = resized_row(settings, counting(extent), 2 * extent);
      for (int i = 0; i < 2 * extent; ++i) repeats = repeats && result[i] == float(i >> 1);
    }
    // Aligned corners repeat only until a long axis brings a coordinate too near to a half.
    EXPECT_EQ(repeats_when_doubling(settings, 1),
              repeats && settings.coordinates != Coordinates::align_corners);
    settings.scales[0] = 2.05;
    EXPECT_FALSE(repeats_when_doubling(settings, 1));
  }
}

// The values here are what PyTorch and ONNX Runtime give.
TEST(Resize, RoundsAsItsPeersDo) {
  const Settings nearly_two{Mode::nearest, Coordinates::pytorch, {2.05}};
  EXPECT_EQ(resized_row(nearly_two, counting(3), 6), (std::vector<float>{0, 0, 0, 1, 1, 2}));
  EXPECT_EQ(resized_row({Mode::nearest, Coordinates::pytorch, {1, 2.05}}, counting(3), 6, 4),
            (std::vector<float>{0, 0, 1, 1, 2, 2}));
  EXPECT_EQ(scaled_extent({Mode::nearest, Coordinates::asymmetric, {0.7F}}, 0, 30), 21);
  EXPECT_EQ(scaled_extent({Mode::nearest, Coordinates::pytorch, {0.7F}}, 0, 30), 20);
  const Settings nearly_one{Mode::linear, Coordinates::half_pixel, {1.05}};
  EXPECT_EQ(resized_row(nearly_one, {1, INFINITY, 3}, 3), (std::vector<float>{1, INFINITY, 3}));
}

TEST(Resize, MultipliesInfinityByAWeightOfZeroAsItsPeersDo) {
  // The first output lies on the first input, and the last lies past the second.
  for (const Coordinates rule : {Coordinates::pytorch, Coordinates::half_pixel}) {
    const std::vector<float> result = resized_row({Mode::linear, rule}, {1, INFINITY}, 4);
    EXPECT_TRUE(std::isnan(result[0]));
    EXPECT_EQ(result[1], INFINITY);
    EXPECT_EQ(result[3], INFINITY);
  }
}

TEST(Resize, KeepsDenormals) {
  EXPECT_EQ(resized_row({Mode::linear, Coordinates::pytorch_corners}, {0, 0x1p-130F}, 3)[1],
            0x1p-131F);
}

TEST(Resize, RefusesWhatDoesNotFit) {
  for (const Settings& settings : {Settings{Mode{5}},
                                   {Mode::nearest, Coordinates{9}},
                                   {Mode::nearest_ceil, Coordinates::pytorch},
                                   {Mode::linear, Coordinates::pytorch_exact},
                                   {Mode::nearest, Coordinates::pytorch_corners},
                                   {Mode::linear, Coordinates::pytorch, {-1}},
                                   {Mode::linear, Coordinates::pytorch, {NAN}}}) {
    EXPECT_THROW(validate(settings, 1), InvalidArgument);
  }
  EXPECT_THROW(resized_row({}, {}, 2), InvalidArgument);
  EXPECT_TRUE(resized_row({}, {1, 2}, 0).empty());
  EXPECT_EQ(scaled_extent({.scales = {1e300}}, 0, 5), kHuge);
}

}  // namespace
}  // namespace tilefold::impl::resize
