// The group norm for training and its gradients, against their formulas in f64.
#include "ops/norm/training/group_norm.hpp"

#include <bit>
#include <random>

#include "reference/norm_gradients.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/laid_tensor.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl::norm::training_test {
namespace {

// A tensor in some form, and a dense f32 copy of it.
struct Twin {
  Twin(const Shape& shape, const Form& form, LaidTensor::Edge edge)
      : laid(shape, form, edge), floats(shape.elements()) {}

  void fill(float mean, float spread) {
    std::mt19937 random(floats.size() + std::bit_cast<uint32_t>(spread));
    const Type type = laid.tensor().type;
    for (void* element : laid.elements()) {
      write_value(element, type, mean + spread * (float(random() % 20001) / 10000 - 1));
    }
    for (size_t i = 0; i < floats.size(); ++i) floats[i] = read_value(laid.elements()[i], type);
  }

  Tensor tensor(bool is_dense) {
    return is_dense ? Tensor::dense(floats.data(), laid.tensor().shape) : laid.tensor();
  }

  reference::View view() {
    const Tensor dense = tensor(true);
    const auto first = [&](const auto& all) {
      return reference::Shape(all.begin(), all.begin() + dense.shape.rank);
    };
    return {floats.data(), first(dense.shape.extents), first(dense.strides)};
  }

  // The dense result must be right, and the other must be just that result, rounded to its type.
  std::string fault(const char* name, const std::vector<reference::Estimate>& wanted) const {
    const Type type = laid.tensor().type;
    for (size_t i = 0; i < floats.size(); ++i) {
      uint32_t rounded = 0;
      write_value(&rounded, type, floats[i]);
      const float got = read_value(laid.elements()[i], type);
      if (!wanted[i].expected().admits(floats[i]) || got != read_value(&rounded, type)) {
        return concat("element ", i, " of ", name, " is ", got, ", but ", floats[i],
                      " when dense, and truly ", wanted[i].value, ". ");
      }
    }
    return laid.was_written_cleanly() ? "" : concat("stray writes around ", name, ". ");
  }

  LaidTensor laid;
  std::vector<float> floats;
};

struct Trial {
  Shape shape;
  int64_t groups = 0;
  std::array<Form, 4> forms{};  // The input, the output's gradient, the results, the parameters.
  bool has_scale = true;
  bool has_shift = true;
  float mean = 0;
  float spread = 1;
  float epsilon = 1e-5F;
  int workers = 1;
  LaidTensor::Edge edge = LaidTensor::Edge::end;

  std::string fault(const Target& target, std::string* plan = nullptr) const {
    const Shape channels{1, {shape[1]}};
    Twin x(shape, forms[0], edge);
    Twin grad(shape, forms[1], edge);
    Twin y(shape, forms[2], edge);
    Twin of_x(shape, forms[2], edge);
    Twin scale(channels, forms[3], edge);
    Twin shift(channels, forms[3], edge);
    Twin of_scale(channels, forms[3], edge);
    Twin of_shift(channels, forms[3], edge);
    Twin statistics({3, {3, shape[0], shape[1]}}, {}, edge);
    x.fill(mean, spread);
    grad.fill(0.5F, 2);
    scale.fill(1, 1.5F);
    shift.fill(0, 3);

    const GroupNorm norm(groups, epsilon, {.target = target});
    const auto backwards = [](void*, int32_t count, Job job, void* argument) {
      while (count-- > 0) job(argument, count);
    };
    for (const bool is_dense : {true, false}) {
      const Resources resources{{backwards, nullptr, is_dense ? 1 : workers}};
      const auto given = [&](bool is_given, Twin& twin) {
        return is_given ? std::optional(twin.tensor(is_dense)) : std::nullopt;
      };
      const GroupNorm::Forward forward{x.tensor(is_dense), given(has_scale, scale),
                                       given(has_shift, shift), y.tensor(is_dense),
                                       statistics.tensor(is_dense)};
      norm.forward(forward, resources);
      norm.backward({grad.tensor(is_dense), forward.input, forward.scale, forward.statistics,
                     of_x.tensor(is_dense), of_scale.tensor(is_dense), of_shift.tensor(is_dense)},
                    resources);
      if (plan != nullptr) *plan = norm.explain_forward(forward).plan.name;
    }

    const reference::NormReference truth{
        .kind = groups == 0 ? TILEFOLD_NORM_INSTANCE : TILEFOLD_NORM_GROUP,
        .groups = groups,
        .epsilon = epsilon,
        .scale = has_scale ? scale.view() : reference::View{},
        .shift = has_shift ? shift.view() : reference::View{}};
    const reference::Formula formula = truth.of(x.view());
    std::vector<reference::Estimate> outputs;
    reference::for_each_index(formula.shape, [&](auto& at) { outputs.push_back(formula.at(at)); });
    const reference::NormGradients gradients = gradients_of(truth, x.view(), grad.view());
    return y.fault("the output", outputs) + of_x.fault("the input's gradient", gradients.input) +
           of_scale.fault("the scale's gradient", gradients.scale) +
           of_shift.fault("the shift's gradient", gradients.shift);
  }
};

Trial draw_trial(int64_t most_elements) {
  const int64_t groups = draw(1, 5);
  Shape shape{int(draw(2, kMaxRank)), {draw(1, 3), groups * draw(1, draw_from({1, 8, 70}))}};
  std::fill(shape.extents.begin() + 2, shape.extents.begin() + shape.rank, 1);
  for (int axis = shape.rank - 1; axis >= 2; --axis) {
    const int64_t room = std::max<int64_t>(most_elements / shape.elements(), 1);
    shape.extents[axis] = draw(1, std::min(room, draw_from<int64_t>({4, 40, room})));
  }
  Trial trial{shape, one_in(3) ? 0 : groups};
  const auto usual = static_cast<Lay>(draw(0, 1));
  for (int i = 0; i < 4; ++i) {
    const Lay last = i < 2 ? Lay::sliding : Lay::batch_last;
    trial.forms[i] = {one_in(4) ? static_cast<Lay>(draw(0, int(last))) : usual,
                      draw_from({Type::f32, Type::f32, Type::bf16, Type::f16}),
                      i < 3 && one_in(8) ? draw_from({8, 16}) : 1};
  }
  trial.has_scale = !one_in(4);
  trial.has_shift = !one_in(4);
  trial.mean = draw_from({0.F, 1.F, -3e4F});
  trial.spread = draw_from({1.F, 1.F, 3e-3F, 0.F});
  trial.workers = int(draw(1, 3));
  if (one_in(2)) trial.edge = LaidTensor::Edge::start;
  return trial;
}

using GroupNorms = BackendTest;

TEST_P(GroupNorms, MatchTheFormulasWithTheSameBitsInEveryLayout) {
  check_property(is_native() ? 120 : 15, [] { return draw_trial(3000).fault(GetParam()); });
}

TEST_P(GroupNorms, ReadTheUsualLayoutsInPlaceOnManyWorkers) {
  const int64_t pixels = is_native() ? 33001 : 1100;
  const auto plan_of = [&](Lay from, Lay to) {
    const Trial trial{.shape = {3, {1, 3, pixels}}, .forms = {{{from}, {to}, {to}}}, .workers = 3};
    std::string plan;
    EXPECT_EQ(trial.fault(GetParam(), &plan), "");
    return plan;
  };
  EXPECT_EQ(plan_of(Lay::last, Lay::last), "map of pixels");
  EXPECT_EQ(plan_of(Lay::first, Lay::first), "map of channels");
  EXPECT_EQ(plan_of(Lay::last, Lay::first), "map of staged pixels");
}

TEST_P(GroupNorms, TakeValuesWhoseSquaresDoNotFitAFloat) {
  for (const float spread : {1e25F, 1e-25F}) {
    const Trial trial{.shape = {3, {2, 6, 50}}, .groups = 2, .spread = spread, .epsilon = 0};
    EXPECT_EQ(trial.fault(GetParam()), "") << spread;
  }
}

ON_ALL_REAL_BACKENDS(GroupNorms);

}  // namespace
}  // namespace tilefold::impl::norm::training_test
