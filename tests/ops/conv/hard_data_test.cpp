// Winograd keeps its promises on data whose neighbours differ by many orders of magnitude.
#include <cmath>
#include <map>
#include <random>

#include "ops/conv/gradient/planner.hpp"
#include "ops/conv/plan.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/property.hpp"
#include "tests/support/training_case.hpp"

namespace tilefold::impl {
namespace {

using HardData = BackendTest;

// Normally distributed values, of which those in a box or at some scattered pixels are unusual.
struct Scene {
  enum class Kind { fill, hole, island, step, offset };

  explicit Scene(const reference::Shape& shape) {
    for (size_t axis = 2; axis < shape.size(); ++axis) {
      const int64_t begin = draw(0, shape[axis] - 1);
      box[axis] = one_in(4) ? Range{0, shape[axis]} : Range{begin, draw(begin + 1, shape[axis])};
    }
  }

  bool is_unusual(reference::Index pixel) const {
    pixel[1] = 0;
    uint32_t hash = seed;
    bool is_inside = true;
    for (size_t axis = 2; axis < pixel.size(); ++axis) {
      is_inside = is_inside && box[axis].contains(pixel[axis]);
      hash = (hash + static_cast<uint32_t>(pixel[axis])) * 2654435761U;
      hash ^= hash >> 15;
    }
    return is_scattered ? hash % 23 == 0 : is_inside;
  }

  float at(const reference::Index& index, float normal) const {
    if (kind == Kind::offset) return scale * (normal + contrast);
    if (!is_unusual(index)) return kind == Kind::island ? 0 : scale * normal;
    if (kind == Kind::hole) return 0;
    return scale * (kind == Kind::fill   ? -contrast
                    : kind == Kind::step ? contrast * normal
                                         : normal);
  }

  std::string text() const {
    return concat("kind ", int(kind), ", contrast 1e", std::lround(std::log10(contrast)),
                  ", scale 1e", std::lround(std::log10(scale)), ": ");
  }

  Kind kind = static_cast<Kind>(draw(0, 4));
  bool is_scattered = one_in(4);
  uint32_t seed = static_cast<uint32_t>(draw(0, 1 << 30));
  float scale = one_in(2) ? 1 : std::pow(10.F, float(draw(-35, 30)));
  float contrast = std::min(std::pow(10.F, float(one_in(4) ? draw(1, 20) : draw(2, 10)) / 2 * 1.1F),
                            1e30F / scale);
  std::array<Range, kMaxRank> box{{{0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}}};
};

void fill_normally(const reference::View& tensor, uint32_t seed,
                   const std::function<float(const reference::Index&, float)>& shape_value) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  reference::for_each_index(
      tensor.shape, [&](const reference::Index& i) { tensor[i] = shape_value(i, normal(engine)); });
}

float as_drawn(const reference::Index& /*index*/, float normal) { return normal; }

// The squares of a result's error and of its exact value, summed over parts of it.
struct Squares {
  double error = 0;
  double size = 0;

  bool is_within(double bound) const { return error <= bound * bound * size; }
};

// Maps an index to the part of the result that holds it, by zeroing the axes that a part runs over.
using PartOf = std::function<reference::Index(reference::Index)>;

std::map<reference::Index, Squares> squares_of(const std::vector<double>& results,
                                               const std::vector<double>& exact,
                                               const reference::Shape& shape,
                                               const PartOf& part_of) {
  std::map<reference::Index, Squares> parts;
  size_t next = 0;
  reference::for_each_index(shape, [&](const reference::Index& i) {
    Squares& part = parts[part_of(i)];
    part.error += std::pow(results[next] - exact[next], 2);
    part.size += std::pow(exact[next], 2);
    ++next;
  });
  return parts;
}

// Whatever direct convolution gets within its bound, Winograd must too. A part that is exactly 0
// has a bound of 0.
std::string broken_promise(const CaseSpec& spec, Pass pass, const Cpu& cpu,
                           const std::function<void(const TrainingCase&)>& fill) {
  const TrainingCase fast(spec, pass, cpu, conv::Algorithm::winograd);
  const TrainingCase direct(spec, pass, cpu, conv::Algorithm::direct);
  fill(fast);
  fill(direct);
  const std::vector<double> exact = fast.exact_results();
  const std::vector<double> ours = fast.run(1);
  const std::vector<double> theirs = direct.run(1);
  if (!same_values(ours, fast.run(3))) return "other bits on three workers";

  const reference::Shape shape = fast.results()[0].shape;
  const auto holds = [&](double bound, const PartOf& part_of) {
    const auto by_direct = squares_of(theirs, exact, shape, part_of);
    return std::ranges::all_of(squares_of(ours, exact, shape, part_of), [&](const auto& part) {
      return part.second.is_within(bound) || !by_direct.at(part.first).is_within(bound);
    });
  };
  if (!holds(2e-5, [](reference::Index) { return reference::Index{}; }))
    return "the whole is wrong";
  if (pass != Pass::backward_weights) {
    const auto pixel = [](reference::Index i) {
      return reference::Index{i[0], 0, i[2], i[3], i[4]};
    };
    return holds(1e-3, pixel) ? "" : "a pixel is wrong";
  }
  const auto tap = [](reference::Index i) { return reference::Index{0, 0, i[2], i[3], i[4]}; };
  if (!holds(1e-3, tap)) return "a tap is wrong";
  return holds(1e-3, [](reference::Index i) { return reference::Index{i[0]}; })
             ? ""
             : "a filter is wrong";
}

TEST_P(HardData, LeavesEveryPixelAccurate) {
  check_property(is_native() ? 150 : 6, [] {
    const Pass pass = one_in(3) ? Pass::backward_data : Pass::forward;
    const CaseSpec spec = draw_case(true);
    const Scene scene(pass == Pass::forward ? spec.shape.input() : spec.shape.output());
    const std::string fault =
        broken_promise(spec, pass, draw_small_cpu(GetParam()), [&](const TrainingCase& data) {
          fill_normally(data.factors()[0], scene.seed, std::bind_front(&Scene::at, scene));
          fill_normally(data.factors()[1], scene.seed + 1, as_drawn);
          if (data.bias().data == nullptr) return;
          fill_normally(data.bias(), scene.seed + 2, [&](const reference::Index&, float normal) {
            return scene.scale * normal;
          });
        });
    return fault.empty() ? "" : fault + ", " + scene.text() + spec.text();
  });
}

// A folded tile multiplies inputs that lie outside an output's window by weights of 0.
TEST_P(HardData, LeavesEveryPixelOfAFoldedTileAccurate) {
  int folded = 0;
  check_property(is_native() ? 60 : 6, [&] {
    reference::ConvAxis axis{.kernel = draw(7, 16), .dilation = one_in(2) ? 1 : draw(2, 5)};
    axis.output = draw(30, 120) * axis.dilation + draw(0, 4);
    axis.padding = draw(0, axis.kernel / 2);
    axis.input = axis.output + (axis.kernel - 1) * axis.dilation - 2 * axis.padding;
    const CaseSpec spec{{1, 1, draw(24, 48), 16 * draw(2, 3), {axis}}};
    const Scene scene(spec.shape.input());
    const std::string fault =
        broken_promise(spec, Pass::forward, {GetParam()}, [&](const TrainingCase& data) {
          const auto [x, weights] = data.factors();
          fill_normally(x, scene.seed,
                        [&](const auto& i, float normal) { return scene.at(i, normal); });
          fill_normally(weights, scene.seed + 1, as_drawn);
          folded +=
              int{data.layer().explain(data.call(1)).plan.name.find("folded") != std::string::npos};
        });
    return fault.empty() ? "" : scene.text() + fault + ": " + spec.text();
  });
  EXPECT_TRUE(folded > (is_native() ? 10 : 0) || !has_all_cases()) << folded;
}

// This happens when a batch norm is folded into a layer whose input has a large mean.
TEST_P(HardData, StaysAccurateWhereTheBiasCancelsTheSums) {
  check_property(is_native() ? 30 : 2, [] {
    CaseSpec spec = spec_3x3(1, draw(4, is_native() ? 40 : 8), draw(8, 20), draw(8, 14));
    for (reference::ConvAxis& axis : spec.shape.axes) {
      axis.padding = 0;
      axis.input += 2;
    }
    spec.bias = true;
    const float mean = std::pow(10.F, float(draw(2, 16)) / 4);
    // The bias then cancels either the whole result, or only some of its pixels.
    const int64_t bright_rows = draw_from({1000, 5});
    const std::string fault =
        broken_promise(spec, Pass::forward, {GetParam()}, [&](const TrainingCase& data) {
          const auto input = data.factors()[0];
          const auto weights = data.factors()[1];
          fill_normally(input, 1, [&](const reference::Index& i, float normal) {
            return normal + (i[2] < bright_rows ? mean : 0);
          });
          fill_normally(weights, 2, as_drawn);
          reference::for_each_index(data.bias().shape,
                                    [&](const reference::Index& i) { data.bias()[i] = 0; });
          reference::for_each_index(weights.shape, [&](const reference::Index& i) {
            data.bias()[{i[0]}] -= mean * weights[i];
          });
        });
    return fault.empty() ? "" : concat(fault, " at a mean of ", mean, ": ", spec.text());
  });
}

// The outputs that read an unusual pixel, as a data set's mask would have them.
std::vector<bool> outputs_that_read(const Scene& scene, const reference::ConvShape& shape) {
  Arena arena(false);
  const reference::View marks = arena.make_tensor(shape.input(), Order::channels_last);
  const reference::View ones = arena.make_tensor(shape.weights(), Order::channels_last);
  reference::for_each_index(marks.shape,
                            [&](const reference::Index& i) { marks[i] = scene.is_unusual(i); });
  reference::for_each_index(ones.shape, [&](const reference::Index& i) { ones[i] = 1; });
  std::vector<bool> reads;
  reference::for_each_index(shape.output(), [&](const reference::Index& i) {
    reads.push_back(reference::conv_output(shape, marks, ones, i) != 0);
  });
  return reads;
}

TEST_P(HardData, LeavesAWeightGradientAccurate) {
  check_property(is_native() ? 80 : 3, [] {
    CaseSpec spec = draw_case(true);
    spec.bias = false;
    const Scene scene(spec.shape.input());
    const bool is_masked = !one_in(4);
    const std::vector<bool> reads = outputs_that_read(scene, spec.shape);
    const std::string fault = broken_promise(
        spec, Pass::backward_weights, draw_small_cpu(GetParam()), [&](const TrainingCase& data) {
          fill_normally(data.factors()[0], scene.seed, std::bind_front(&Scene::at, scene));
          size_t next = 0;
          fill_normally(data.factors()[1], scene.seed + 1,
                        [&](const reference::Index&, float normal) {
                          return reads[next++] && is_masked ? 0 : normal;
                        });
        });
    return fault.empty() ? "" : fault + ", " + scene.text() + spec.text();
  });
}

// The share of results whose bits are not direct convolution's, and which Winograd thus computed.
double share_by_winograd(const CaseSpec& spec, Pass pass, const Target& target,
                         const std::function<float(const reference::Index&, float)>& shape_value) {
  const auto run = [&](conv::Algorithm algorithm) {
    const TrainingCase data(spec, pass, {target}, algorithm);
    fill_normally(data.factors()[0], 1, shape_value);
    fill_normally(data.factors()[1], 2, as_drawn);
    return data.run(1);
  };
  const std::vector<double> fast = run(conv::Algorithm::winograd);
  const std::vector<double> direct = run(conv::Algorithm::direct);
  double differing = 0;
  double all = 0;
  for (size_t i = 0; i < fast.size(); ++i) {
    differing += fast[i] != direct[i] ? 1 : 0;
    all += direct[i] != 0 ? 1 : 0;
  }
  return differing / all;
}

TEST_P(HardData, TakesOnlyTheTilesThatItTouchesFromWinograd) {
  CaseSpec spec = spec_3x3(1, is_native() ? 24 : 4, is_native() ? 32 : 8, 36);
  spec.bias = false;
  const auto with_corner = [](float fill) {
    return [=](const reference::Index& i, float normal) {
      return i[2] < 3 && i[3] < 3 ? fill : normal;
    };
  };
  // Every tile here has blank windows, which must not send it to the direct kernels.
  const auto stripes = [](const reference::Index& i, float normal) {
    return i[2] % 4 == 0 ? normal : 0;
  };
  for (const Pass pass : {Pass::forward, Pass::backward_data}) {
    EXPECT_GT(share_by_winograd(spec, pass, GetParam(), as_drawn), 0.85);
    EXPECT_GT(share_by_winograd(spec, pass, GetParam(), with_corner(1e9F)), 0.8);
    EXPECT_GT(share_by_winograd(spec, pass, GetParam(), with_corner(NAN)), 0.8);
    EXPECT_GT(share_by_winograd(spec, pass, GetParam(), stripes), 0.8);
  }
  EXPECT_GT(share_by_winograd(spec, Pass::backward_weights, GetParam(), as_drawn), 0.85);
  EXPECT_GT(share_by_winograd(spec, Pass::backward_weights, GetParam(), stripes), 0.85);
}

ON_ALL_BACKENDS(HardData);

}  // namespace
}  // namespace tilefold::impl
