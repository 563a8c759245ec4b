// What the tests of sums and norms share: hard data, random layouts, and a run that must have the
// bits that one worker makes of dense f32 values.
#pragma once

#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "ops/core/flat_axes.hpp"
#include "ops/core/operation.hpp"
#include "tests/support/laid_tensor.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {

enum class Spread { ordinary, offset, nearly_constant, constant, spike, ramp, sparse, wild };

// The values are near 1, but for the offset of a million, before `magnitude` multiplies them.
inline std::vector<float> spread_values(int64_t count, Spread spread, float magnitude = 1) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::mt19937 random(count);
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    float value = float(random() % 100001) / 50000 - 1;
    const bool is_rare = random() % count < 4;
    if (spread == Spread::offset) value += 1e6F;
    if (spread == Spread::nearly_constant) value = is_rare ? 0.7000001F : 0.7F;
    if (spread == Spread::constant) value = 0.7F;
    if (spread == Spread::spike) value = i == 0 ? 1 : value * 1e-4F - 0.7F;
    if (spread == Spread::sparse && random() % 40 != 0) value = 0;
    if (spread == Spread::ramp) value = float(i) / float(count);
    if (spread == Spread::wild && is_rare) {
      value = std::array{kInfinity, -kInfinity, std::nanf("")}[random() % 3];
    }
    values[i] = value * magnitude;
  }
  return values;
}

// Gives, for each element in row-major order, its index among those that remain if `axes` go.
inline std::vector<int64_t> indices_without(const Shape& shape, AxisSet axes) {
  std::vector<int64_t> indices{0};
  for (int axis = 0; axis < shape.rank; ++axis) {
    std::vector<int64_t> longer;
    for (const int64_t index : indices) {
      for (int64_t i = 0; i < shape[axis]; ++i)
        longer.push_back(axes[axis] ? index : index * shape[axis] + i);
    }
    indices = std::move(longer);
  }
  return indices;
}

// Gives the error that storing `value` in this type may add.
inline double storage_error(double value, Type type) {
  if (type == Type::f16) return 0x1p-11 * std::abs(value) + 0x1p-25;
  return (type == Type::bf16 ? 0x1p-8 * std::abs(value) : 0) + 2e-38;
}

// A small L2 makes small tensors prefetch too.
inline Cpu prefetching_cpu(const Target& target) {
  return {.target = target, .tuning = {.l2_bytes = 4096}};
}

inline Resources workers_in_reverse(int workers) {
  const auto backwards = [](void*, int32_t count, Job job, void* argument) {
    while (count-- > 0) job(argument, count);
  };
  return {{backwards, nullptr, workers}};
}

struct ReductionTrial {
  Shape shape;
  Form from{};
  Form to{};
  Spread spread = Spread::ordinary;
  float magnitude = 1;
  int workers = 3;
  bool in_place = false;
  LaidTensor::Edge edge = LaidTensor::Edge::end;

  struct Outcome {
    std::vector<float> input;  // As its type holds it.
    std::vector<double> output;
    std::string plan;
    std::string fault;
  };

  // `call` brings the weights and the bias.
  Outcome run(const Operation& operation, const Shape& output_shape, Call call = {}) const {
    const LaidTensor input(shape, from, edge);
    std::optional<LaidTensor> apart;
    const LaidTensor& output = in_place ? input : apart.emplace(output_shape, to, edge);
    std::vector<float> x = spread_values(shape.elements(), spread, magnitude);
    for (size_t i = 0; i < x.size(); ++i) write_value(input.elements()[i], from.type, x[i]);
    for (size_t i = 0; i < x.size(); ++i) x[i] = read_value(input.elements()[i], from.type);

    std::vector<float> dense(output_shape.elements());
    call.input = Tensor::dense(x.data(), shape);
    call.output = Tensor::dense(dense.data(), output_shape);
    operation.run(call);
    call.input = input.tensor();
    call.output = output.tensor();
    call.resources = workers_in_reverse(workers);
    operation.run(call);

    Outcome outcome{x, output.values(), operation.explain(call).plan.name, {}};
    if (!output.was_written_cleanly()) outcome.fault = "stray writes";
    for (size_t i = 0; i < dense.size(); ++i) {
      uint32_t bits = 0;
      write_value(&bits, call.output.type, dense[i]);
      const double got = outcome.output[i];
      if (std::isnan(got) ? !std::isnan(dense[i]) : got != read_value(&bits, call.output.type)) {
        outcome.fault = concat("element ", i, " is ", got, ", but ", dense[i], " when dense");
      }
    }
    return outcome;
  }

  // Draws all but the magnitude.
  static ReductionTrial drawn(const Shape& shape) {
    const auto form = [&](Lay last_lay) {
      return Form{static_cast<Lay>(one_in(2) ? draw(0, int(last_lay)) : draw(0, 1)),
                  draw_from({Type::f32, Type::f32, Type::f32, Type::bf16, Type::f16}),
                  shape.rank >= 2 ? draw_from({1, 1, 1, 1, 8, 16}) : 1};
    };
    return {.shape = shape,
            .from = form(Lay::sliding),
            .to = form(Lay::batch_last),
            .spread = static_cast<Spread>(draw(0, int(Spread::wild))),
            .workers = int(draw(1, 3)),
            .edge = one_in(2) ? LaidTensor::Edge::start : LaidTensor::Edge::end};
  }

  static Shape drawn_shape(int least_rank, int64_t most_elements) {
    Shape shape{int(draw(least_rank, kMaxRank))};
    std::fill_n(shape.extents.begin(), shape.rank, 1);
    const int64_t first = draw(0, kMaxRank);  // The earlier an axis, the longer.
    for (int i = 0; i < shape.rank; ++i) {
      const int64_t room = most_elements / shape.elements();
      shape.extents[(first + i) % shape.rank] =
          draw(1, std::min(room, draw_from<int64_t>({4, 12, 40, 300})));
    }
    return shape;
  }
};

}  // namespace tilefold::impl
