// Local response normalisation against its definition in float64, with every tensor and the scratch
// between guard pages.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/lrn/layer.hpp"
#include "reference/random.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/internal.hpp"
#include "tests/support/laid_tensor.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl::lrn {
namespace {

using Values = std::vector<double>;  // In logical order.

constexpr double kLrnTolerance = 2e-6;

// The formula and its gradient, a window at a time.
class Definition {
 public:
  Definition(const Settings& settings, const reference::Shape& shape)
      : settings_(settings), shape_(shape), scale_(settings.alpha) {
    const bool across = settings.region == Region::across_channels;
    axes_ = across ? Range{1, 2} : Range{2, std::ssize(shape)};
    scale_ /= std::pow(double(settings.window), double(axes_.size()));
    before_ = after_ = (settings.window - 1) / 2;
    if (settings.window % 2 == 0 && settings.convention == Convention::pytorch) ++before_;
    if (settings.window % 2 == 0 && settings.convention == Convention::onnx) ++after_;
  }

  Values forward(const Values& x) const {
    Values y = bases(x);
    for (size_t i = 0; i < x.size(); ++i) y[i] = x[i] * std::pow(y[i], -settings_.beta);
    return y;
  }

  Values backward(const Values& x, const Values& g) const {
    const Values w = bases(x);
    Values terms(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      terms[i] = g[i] * x[i] * std::pow(w[i], -1.0 - settings_.beta);
    }
    Values dx = window_sums(terms, after_, before_);
    for (size_t i = 0; i < x.size(); ++i) {
      dx[i] = g[i] * std::pow(w[i], -settings_.beta) - 2 * scale_ * settings_.beta * x[i] * dx[i];
    }
    return dx;
  }

 private:
  Values bases(Values x) const {
    for (double& value : x) value *= value;
    x = window_sums(x, before_, after_);
    for (double& value : x) value = settings_.k + scale_ * value;
    return x;
  }

  Values window_sums(Values values, int64_t before, int64_t after) const {
    for (int64_t axis = axes_.begin; axis < axes_.end; ++axis) {
      const int64_t stride = reference::element_count({shape_.begin() + axis + 1, shape_.end()});
      Values sums(values.size());
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        const int64_t at = i / stride % shape_[axis];
        const int64_t last = std::min(after, shape_[axis] - 1 - at);
        for (int64_t j = -std::min(before, at); j <= last; ++j) sums[i] += values[i + j * stride];
      }
      values = sums;
    }
    return values;
  }

  Settings settings_;
  reference::Shape shape_;
  double scale_;
  Range axes_;
  int64_t before_;
  int64_t after_;
};

Values rounded(Values values, Type type) {
  for (double& value : values) {
    uint32_t bits = 0;
    write_value(&bits, type, float(value));
    value = read_value(&bits, type);
  }
  return values;
}

struct Trial {
  Trial(const Settings& options, const reference::Shape& extents)
      : settings(options), shape(extents) {
    reference::Random random(shape[1]);
    for (int64_t i = 0; i < reference::element_count(shape); ++i) {
      x.push_back(4 * random.real());
      g.push_back(random.real());
    }
  }

  Values run(const Target& target, Pass pass, int workers = 1) const {
    const auto laid = [&](int which, const Values& values) {
      LaidTensor tensor(to_shape(shape), {lays[which], types[which], blocks[which]}, edge);
      for (size_t i = 0; i < values.size(); ++i) {
        write_value(tensor.elements()[i], types[which], float(values[i]));
      }
      return tensor;
    };
    const std::array tensors{laid(kInput, x), laid(kGradient, g), laid(kResult, {})};
    Call call{pass, tensors[kInput].tensor(), tensors[kResult].tensor()};
    if (pass == Pass::backward_data) {
      call = {.pass = pass,
              .input = call.output,
              .output = tensors[kGradient].tensor(),
              .saved_input = call.input};
    }
    const auto backwards = [](void*, int32_t count, Job job, void* argument) {
      while (count-- > 0) job(argument, count);
    };
    call.resources.executor = {backwards, nullptr, workers};

    const Layer layer(settings, {target});
    Call empty = call;  // Its scratch is to serve any batch.
    empty.input.shape.extents[0] = empty.output.shape.extents[0] = 0;
    if (empty.saved_input) empty.saved_input->shape.extents[0] = 0;
    const reference::GuardedBuffer scratch(layer.scratch_bytes(empty));
    call.resources.scratch = scratch.bytes();
    layer.run(call);
    Values result;
    for (void* at : tensors[kResult].elements()) result.push_back(read_value(at, types[kResult]));
    EXPECT_TRUE(tensors[kResult].was_written_cleanly()) << text(pass);
    return result;
  }

  // Whether the result is the rounded one of the same values in f32, laid channels-first.
  bool matches_plain_f32(const Target& target, Pass pass, int workers = 1) const {
    Trial plain(settings, shape);
    plain.x = rounded(x, types[kInput]);
    plain.g = rounded(g, types[kGradient]);
    return run(target, pass, workers) == rounded(plain.run(target, pass), types[kResult]);
  }

  // The first way in which a pass differs from the definition, if there is one.
  std::string fault(const Target& target) const {
    const Definition definition(settings, shape);
    for (const Pass pass : {Pass::forward, Pass::backward_data}) {
      const Values got = run(target, pass);
      const Values wanted =
          pass == Pass::forward ? definition.forward(x) : definition.backward(x, g);
      double error = 0;
      double norm = 0;
      for (size_t i = 0; i < got.size(); ++i) {
        if (std::isfinite(wanted[i]) != std::isfinite(got[i])) {
          return concat(text(pass), ": value ", i, " is ", std::to_string(got[i]));
        }
        if (!std::isfinite(wanted[i])) continue;
        error += std::pow(got[i] - wanted[i], 2);
        norm += std::pow(wanted[i], 2);
      }
      if (error > kLrnTolerance * kLrnTolerance * norm) {
        return concat(text(pass), ": error ", testing::PrintToString(std::sqrt(error / norm)));
      }
    }
    return "";
  }

  std::string text(Pass pass) const {
    const auto [window, alpha, beta, k, region, convention] = settings;
    return concat(types[0], ", ", types[1], " and ", types[2]) +
           "; pass, shape, blocks, layouts, window, alpha, beta, k, region, convention: " +
           testing::PrintToString(std::tuple(int(pass), shape, blocks,
                                             std::array{int(lays[0]), int(lays[1]), int(lays[2])},
                                             window, alpha, beta, k, int(region), int(convention)));
  }

  Settings settings;
  reference::Shape shape;
  PerTensor<Lay> lays{};
  PerTensor<Type> types{Type::f32, Type::f32, Type::f32};
  PerTensor<int64_t> blocks{1, 1, 1};
  reference::GuardedBuffer::Edge edge = reference::GuardedBuffer::Edge::end;
  Values x;
  Values g;
};

Lay draw_lay() { return static_cast<Lay>(one_in(2) ? draw(0, 1) : draw(0, 5)); }

Trial draw_trial(int64_t most_elements) {
  Settings settings{.window = one_in(4) ? draw(8, 90) : draw(1, 7),
                    .alpha = draw_from({1e-4F, 0.02F, 0.3F}),
                    .beta = draw_from({0.75F, 0.75F, 0.5F, 1.F, 0.6F, 2.F, -1.3F, 0.F}),
                    .k = draw_from({1.F, 2.F, 37.5F}),
                    .region = static_cast<Region>(draw(0, 1)),
                    .convention = static_cast<Convention>(draw(0, 2))};
  reference::Shape shape(draw(2, 5), 1);
  const int64_t first = draw(0, std::ssize(shape) - 1);  // The earlier an axis, the longer.
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t room = most_elements / reference::element_count(shape);
    shape[(first + i) % shape.size()] =
        draw(1, std::min(room, draw_from<int64_t>({5, 40, 70, room})));
  }
  Trial trial(settings, shape);
  trial.lays.fill(draw_lay());
  if (one_in(3)) trial.lays = {draw_lay(), draw_lay(), draw_lay()};
  if (one_in(2)) trial.edge = reference::GuardedBuffer::Edge::start;
  return trial;
}

class LrnPasses : public BackendTest {
 protected:
  static int64_t most_elements() { return is_native() ? 20000 : 3000; }
  static int cases(int native) { return is_native() ? native : native / 5; }
};

TEST_P(LrnPasses, MatchTheDefinition) {
  check_property(cases(80), [] { return draw_trial(most_elements()).fault(GetParam()); });
}

// Each size of window uses the registers differently, up to the first that is summed in parts.
TEST_P(LrnPasses, AgreeAtEveryShortWindow) {
  for (int64_t window = 1; window <= kMaxLrnTaps + 1; window += is_native() ? 1 : 4) {
    for (const float beta : {0.75F, 0.5F, 1.F}) {
      Trial trial({.window = window, .alpha = 0.3F, .beta = beta}, {1, 23 + 3 * window, 19});
      EXPECT_EQ(trial.fault(GetParam()), "");
      for (const Pass pass : {Pass::forward, Pass::backward_data}) {
        trial.lays.fill(Lay::first);
        const Values first = trial.run(GetParam(), pass);
        trial.lays.fill(Lay::last);
        EXPECT_TRUE(trial.run(GetParam(), pass) == first) << trial.text(pass);
      }
    }
  }
}

TEST_P(LrnPasses, KeepNanAndInfinityInTheirWindows) {
  check_property(cases(30), [] {
    constexpr double kInfinite = std::numeric_limits<double>::infinity();
    Trial trial = draw_trial(most_elements());
    if (trial.settings.beta == 0) trial.settings.beta = 0.75F;  // Its terms would be 0 times NaN.
    Values& spoilt = one_in(3) ? trial.g : trial.x;
    spoilt[draw(0, std::ssize(spoilt) - 1)] = draw_from({std::nan(""), kInfinite, -kInfinite});
    return trial.fault(GetParam());
  });
}

TEST_P(LrnPasses, GiveTheSameBitsForAnyWorkersAndLayouts) {
  check_property(cases(15), []() -> std::string {
    Trial trial = draw_trial(4 * most_elements());
    const Pass pass = draw_from({Pass::forward, Pass::backward_data});
    const Values first = trial.run(GetParam(), pass);
    trial.lays.fill(draw_lay());
    return trial.run(GetParam(), pass, int(draw(2, 7))) == first ? "" : trial.text(pass);
  });
}

TEST_P(LrnPasses, GiveTheSameValuesInAnyTypesAndBlocks) {
  check_property(cases(100), []() -> std::string {
    Trial trial = draw_trial(most_elements() / 2);
    if (one_in(2)) trial.settings.beta = 0.75F;
    const bool alike = one_in(2);
    for (size_t i = 0; i < trial.types.size(); ++i) {
      trial.types[i] = draw_from({Type::f32, Type::bf16, Type::f16});
      trial.blocks[i] = alike && i > 0 ? trial.blocks[0] : draw_from({1, 8, 16});
    }
    const Pass pass = draw_from({Pass::forward, Pass::backward_data});
    return trial.matches_plain_f32(GetParam(), pass, int(draw(1, 3))) ? "" : trial.text(pass);
  });
}

// Conversions and blocks take registers too, and lines this long have loops inside.
TEST_P(LrnPasses, FindRegistersForTypesAndBlocks) {
  for (int64_t window = 1; window <= kMaxLrnTaps; window += is_native() ? 1 : 12) {
    for (const int64_t block : {1, 8, 16}) {
      Trial trial({.window = window, .alpha = 0.3F, .beta = window % 4 == 0 ? 0.6F : 0.75F},
                  {1, window == 5 ? 443 : 43, 19});
      trial.types.fill(Type::bf16);
      trial.blocks.fill(block);
      for (const Pass pass : {Pass::forward, Pass::backward_data}) {
        EXPECT_TRUE(trial.matches_plain_f32(GetParam(), pass)) << trial.text(pass);
      }
    }
  }
}

// These skip the interpreter, which has the same plans and would be slow.
using LargeLrnPasses = BackendTest;
ON_NATIVE_BACKENDS(LargeLrnPasses);

// Large enough for several tasks and a last one that is short, in every plan.
TEST_P(LargeLrnPasses, ShareOutTheirWork) {
  for (const int64_t pixels : {4352, 4353}) {
    Trial trial({.window = 4, .alpha = 0.3F}, {2, 10, pixels});
    ASSERT_EQ(trial.fault(GetParam()), "");
    for (const Pass pass : {Pass::forward, Pass::backward_data}) {
      const Values first = trial.run(GetParam(), pass);
      for (const Lay lay : {Lay::last, Lay::spaced, Lay::first}) {
        trial.lays.fill(lay);
        EXPECT_TRUE(trial.run(GetParam(), pass, 3) == first) << trial.text(pass);
      }
    }
  }
}

TEST_P(LrnPasses, TakeWindowsFarLargerThanTheTensor) {
  for (const Region region : {Region::across_channels, Region::within_channel}) {
    const int64_t window = std::numeric_limits<int64_t>::max();
    const float alpha = region == Region::across_channels ? 1e17F : 1e35F;
    Trial trial({.window = window, .alpha = alpha, .region = region}, {1, 19, 5, 21});
    EXPECT_EQ(trial.fault(GetParam()), "");
  }
}

// Equal terms round the same way at every step of a plain sum.
TEST_P(LrnPasses, StayAccurateOverLongWindows) {
  Trial trial({.window = 3001, .alpha = 0.2F}, {1, 2000});
  std::ranges::fill(trial.x, 3.3F);
  EXPECT_EQ(trial.fault(GetParam()), "");
}

TEST_P(LrnPasses, TakeBasesOfAnySizeAndSign) {
  for (const float beta : {0.75F, 0.5F, 1.F, 0.9F, 2.F, 3.F}) {
    for (const float k : {0.F, 1e-9F, 1e9F, -200.F}) {
      Trial trial({.window = 7, .alpha = k == 0 ? 1 : std::abs(k) / 50, .beta = beta, .k = k},
                  {2, 37});
      std::fill_n(trial.x.begin(), 9, 0);
      EXPECT_EQ(trial.fault(GetParam()), "");
    }
  }
}

TEST_P(LrnPasses, BackwardIsTheSlopeOfForward) {
  check_property(cases(20), []() -> std::string {
    Trial trial = draw_trial(300);
    const Values gradient = trial.run(GetParam(), Pass::backward_data);
    const int64_t i = draw(0, std::ssize(gradient) - 1);
    const auto loss = [&](double change) {
      Values x = trial.x;
      x[i] += change;
      const Values y = Definition(trial.settings, trial.shape).forward(x);
      return std::inner_product(y.begin(), y.end(), trial.g.begin(), 0.0);
    };
    const double slope = (loss(1e-4) - loss(-1e-4)) / 2e-4;
    const double scale = std::pow(trial.settings.k, -trial.settings.beta) + std::abs(slope);
    return std::abs(gradient[i] - slope) <= kLrnTolerance * scale ? ""
                                                                  : trial.text(Pass::backward_data);
  });
}

ON_ALL_BACKENDS(LrnPasses);

}  // namespace
}  // namespace tilefold::impl::lrn
