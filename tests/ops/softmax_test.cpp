// Softmax against its formula in f64, and with it the reduce-then-map plan.
#include "ops/softmax/softmax.hpp"

#include <cmath>
#include <limits>
#include <random>

#include "tests/support/backends.hpp"
#include "tests/support/laid_tensor.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl::softmax {
namespace {

using Edge = LaidTensor::Edge;

constexpr float kEndless = std::numeric_limits<float>::infinity();

enum class Logits { ordinary, wide, offset, masked, wild, one_peak };

std::vector<float> make_logits(int64_t count, Logits kind) {
  std::mt19937 random(count);
  std::vector<float> values(count);
  for (float& value : values) {
    value = float(random() % 100001) / 12500 - 4;
    if (kind == Logits::wide) value *= 15;
    if (kind == Logits::offset) value -= 30000;
    if (kind == Logits::masked && random() % 2 == 0) value = -kEndless;
    if (kind == Logits::wild && random() % count < 4) {
      value = std::array{kEndless, -kEndless, std::nanf(""), 3e38F, -3e38F}[random() % 5];
    }
    if (kind == Logits::one_peak) value = -18.1F;  // A plain sum would drop all of these.
  }
  if (kind == Logits::one_peak) values[0] = 0;
  return values;
}

// The bounds that docs/softmax.md states.
bool is_close(float got, double want, Type type) {
  if (std::isnan(want) || want == 0) return std::isnan(want) ? std::isnan(got) : got == 0;
  const double rounding = type == Type::f32 ? 0 : type == Type::f16 ? 0x1p-11 : 0x1p-8;
  return std::abs(got - want) <= (1e-5 + rounding) * want + (type == Type::f16 ? 0x1p-25 : 2e-38);
}

struct Trial {
  Shape shape;
  int axis = 0;
  Form from{};
  Form to{};
  Logits logits = Logits::ordinary;
  int workers = 1;
  bool in_place = false;
  Edge edge = Edge::end;

  Call call(const Tensor& input, const Tensor& output) const {
    const auto backwards = [](void*, int32_t count, Job job, void* argument) {
      while (count-- > 0) job(argument, count);
    };
    return {.input = input,
            .output = output,
            .axis = axis,
            .resources = {{backwards, nullptr, workers}}};
  }

  std::vector<double> wanted(const std::vector<float>& x) const {
    const int along = (axis + shape.rank) % shape.rank;
    int64_t step = 1;
    for (int i = along + 1; i < shape.rank; ++i) step *= shape[i];
    const int64_t span = step * shape[along];
    std::vector<double> y(x.size());
    for (int64_t row = 0; row < std::ssize(x) / shape[along]; ++row) {
      const int64_t first = row / step * span + row % step;
      double highest = -kEndless;
      double sum = 0;
      for (int64_t i = first; i < first + span; i += step) highest = std::fmax(highest, x[i]);
      for (int64_t i = first; i < first + span; i += step) sum += y[i] = std::exp(x[i] - highest);
      for (int64_t i = first; i < first + span; i += step) y[i] /= sum;
    }
    return y;
  }

  // The result must also have the bits that one worker makes of dense f32 values. `plan` receives
  // the name of the plan that ran.
  std::string fault(const Target& target, std::string* plan = nullptr) const {
    const int64_t count = shape.elements();
    const LaidTensor input(shape, from, edge);
    std::optional<LaidTensor> apart;
    const LaidTensor& output = in_place ? input : apart.emplace(shape, to, edge);
    const Type type = output.tensor().type;
    std::vector<float> x = make_logits(count, logits);
    for (int64_t i = 0; i < count; ++i) write_value(input.elements()[i], from.type, x[i]);
    for (int64_t i = 0; i < count; ++i) x[i] = read_value(input.elements()[i], from.type);

    const Softmax operation(
        {.target = target, .tuning = {.l2_bytes = 4096}});  // Small ones prefetch too.
    operation.run(call(input.tensor(), output.tensor()));
    if (plan != nullptr) *plan = operation.explain(call(input.tensor(), output.tensor())).plan.name;
    std::vector<float> dense(count);
    operation.run({.input = Tensor::dense(x.data(), shape),
                   .output = Tensor::dense(dense.data(), shape),
                   .axis = axis});

    const std::vector<double> want = wanted(x);
    for (int64_t i = 0; i < count; ++i) {
      const float got = read_value(output.elements()[i], type);
      uint32_t rounded = 0;
      write_value(&rounded, type, dense[i]);
      if (!is_close(got, want[i], type) || (got != read_value(&rounded, type) && got == got) ||
          std::isnan(got) != std::isnan(dense[i])) {
        return concat(operation.command_line(call(input.tensor(), output.tensor())), ": element ",
                      i, " is ", got, ", but ", dense[i], " when dense, and truly ", want[i]);
      }
    }
    return output.was_written_cleanly() ? "" : "stray writes, or no zeros in the last block";
  }
};

Form draw_real_form(const Shape& shape, Lay last_lay) {
  return {static_cast<Lay>(one_in(3) ? draw(0, int(last_lay)) : draw(0, 1)),
          draw_from({Type::f32, Type::f32, Type::bf16, Type::f16}),
          shape.rank >= 2 ? draw_from({1, 1, 1, 1, 8, 16}) : 1};
}

Trial draw_trial(const Shape& shape, int axis) {
  Trial trial{shape, one_in(2) ? axis : axis - shape.rank};
  trial.in_place = one_in(5);
  trial.from = draw_real_form(shape, trial.in_place ? Lay::batch_last : Lay::sliding);
  trial.to = draw_real_form(shape, Lay::batch_last);
  if (!trial.in_place && one_in(3)) trial.from.lay = trial.to.lay;
  trial.logits = static_cast<Logits>(draw(0, int(Logits::one_peak)));
  trial.workers = int(draw(1, 3));
  if (one_in(2)) trial.edge = Edge::start;
  return trial;
}

Trial draw_trial(int64_t most_elements) {
  Shape shape{int(draw(1, kMaxRank))};
  std::fill_n(shape.extents.begin(), shape.rank, 1);
  const int first = int(draw(0, shape.rank - 1));  // The earlier an axis, the longer.
  for (int i = 0; i < shape.rank; ++i) {
    const int64_t room = most_elements / shape.elements();
    shape.extents[(first + i) % shape.rank] =
        draw(1, std::min(room, draw_from<int64_t>({4, 40, 150, room})));
  }
  return draw_trial(shape, one_in(2) ? first : int(draw(0, shape.rank - 1)));
}

using Softmaxes = BackendTest;

TEST_P(Softmaxes, MatchTheFormulaWithTheSameBitsInEveryLayout) {
  check_property(is_native() ? 300 : 50, [] { return draw_trial(5000).fault(GetParam()); });
}

ON_ALL_STORING_BACKENDS(Softmaxes);

// The interpreter has the same bands, and would be slow.
using LargeSoftmaxes = BackendTest;
ON_NATIVE_BACKENDS(LargeSoftmaxes);

// There are several bands and segments, and the last of each is short.
TEST_P(LargeSoftmaxes, AreCutIntoBandsAndSegments) {
  check_property(12, [] {
    const auto shape = draw_from<Shape>({{3, {1, 4099, 19}}, {3, {2, 21, 901}}, {2, {2051, 70}}});
    return draw_trial(shape, int(draw(0, 1))).fault(GetParam());
  });
}

TEST_P(LargeSoftmaxes, TakeEachKindOfPlan) {
  const Form last{Lay::last};
  const Form spaced{Lay::spaced, Type::bf16};
  for (const auto& [name, trial] : std::initializer_list<std::pair<const char*, Trial>>{
           {"along rows", {{2, {9, 5001}}, 1}},
           {"across rows", {{3, {2, 150, 131}}, 1}},
           {"across rows staged", {{3, {1, 3, 12001}}, 1, last, last}},
           {"along rows shared", {{1, {300001}}, 0, {}, {}, Logits::one_peak}},
           {"along rows staged shared", {{1, {270001}}, 0, spaced, spaced}},
           {"along rows staged shared", {{1, {270001}}, 0, spaced}},
           {"across rows shared", {{2, {15001, 19}}, 0}},
           {"across rows large", {{2, {6001, 131}}, 0}}}) {
    Trial threaded = trial;
    threaded.workers = 3;
    std::string plan;
    EXPECT_EQ(threaded.fault(GetParam(), &plan), "");
    EXPECT_EQ(plan, name);
  }
}

}  // namespace
}  // namespace tilefold::impl::softmax
