// int8: sums are exact, and outputs are the same on every CPU.
#include "reference/random.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

using Int8 = BackendTest;

int draw_workers() { return static_cast<int>(draw(1, 3)); }

// Its output is the sums themselves.
CaseSpec draw_bare_sums(bool for_winograd = false) {
  CaseSpec spec = draw_int8_case(for_winograd);
  spec.bias = false;
  spec.post_ops.clear();
  spec.types.output = Type::s32;
  spec.quantization = {.input = {{}, spec.quantization.input.zero_points}};
  return spec;
}

void fill_with(const reference::View& tensor, int64_t value) {
  reference::for_each_index(tensor.shape,
                            [&](const reference::Index& i) { tensor[i] = float(value); });
}

TEST_P(Int8, SumsAreExactUnderEveryPlan) {
  check_property(is_native() ? 80 : 15, [] {
    return Case(draw_bare_sums()).fault_of_plans(draw_small_cpu(GetParam()), false);
  });
}

TEST_P(Int8, OutputsFollowTheFormulaUnderEveryPlan) {
  check_property(is_native() ? 80 : 15, [] {
    return Case(draw_int8_case()).fault_of_plans(draw_small_cpu(GetParam()), false);
  });
}

// Two products of 255 and -128 overflow 16 bits.
TEST_P(Int8, TheLargestProductsDoNotSaturate) {
  check_property(is_native() ? 40 : 6, [] {
    CaseSpec spec = draw_bare_sums();
    const Range values = values_of(spec.types.input);
    const bool at_top = !one_in(3);
    for (int32_t& zero_point : spec.quantization.input.zero_points) {
      zero_point = static_cast<int32_t>(at_top ? values.begin : values.end - 1);
    }
    const Case data(spec);
    fill_with(data.input(), at_top ? values.end - 1 : values.begin);
    fill_with(data.weights(), draw_from({-128, -128, 127}));
    return data.fault_of_plans({GetParam()}, false, 1);
  });
}

// Most pairs of weights add up to 128 at most. In one word of four they all do more, or in each.
void plant_large_pairs(const reference::View& weights, bool in_every_word) {
  const int64_t turn = draw(0, 3);
  const int64_t whole_words = weights.shape[1] / 16 * 4;
  reference::for_each_index(weights.shape, [&](const reference::Index& i) {
    const int64_t word = i[1] / 4;
    const bool is_large = in_every_word || (word % 4 == turn && word < whole_words);
    const std::array<float, 3> large{-128, 127, float(64 + i[1] % 2)};
    const std::array<float, 3> small{-64, 64, float((i[0] * 7 + i[1] * 5) % 129 - 64)};
    weights[i] = (is_large ? large : small)[(i[0] + i[1] / 2) % 3];
  });
}

TEST_P(Int8, PointwiseLayersMultiplyBytesUnlessManyPairsCouldSaturate) {
  check_property(is_native() ? 40 : 4, []() -> std::string {
    CaseSpec spec = draw_bare_sums();
    const int64_t groups = draw(1, 2);
    const int64_t size = draw(1, 6);
    const int64_t stride = draw(1, 2);
    const int64_t padding = one_in(4) ? 1 : 0;
    const reference::ConvAxis axis{.input = size,
                                   .output = (size + 2 * padding - 1) / stride + 1,
                                   .stride = stride,
                                   .padding = padding};
    spec.shape = {draw(1, 2), groups, groups * draw(16, 300), groups * draw(1, 40), {axis, axis}};
    draw_quantization(spec);
    spec.quantization = {.input = {{}, spec.quantization.input.zero_points}};
    const Case data(spec);
    if (one_in(2)) fill_with(data.input(), values_of(spec.types.input).end - 1);
    bool is_large = one_in(2);
    plant_large_pairs(data.weights(), is_large);
    const auto layer = data.make_layer(draw_small_cpu(GetParam()));
    const int workers = draw_workers();
    const int64_t scratch = layer->scratch_bytes(data.call(workers));
    for (int turn = 0; turn < 2; ++turn, is_large = !is_large) {
      const Case next(spec);
      const Case& now = turn == 0 ? data : next;
      if (turn > 0) {
        plant_large_pairs(now.weights(), is_large);
        now.set_weights_of(*layer, workers);
      }
      const std::string name = layer->explain(now.call(workers)).plan.name;
      const bool widens =
          GetParam().int8_product() == Product::s16 && (is_large || !GetParam().has_short_u8s8);
      if (name.ends_with("s16") != widens) return "the plan is " + name;
      if (layer->scratch_bytes(now.call(workers)) != scratch) return "the scratch has changed";
      std::string fault = now.fault(now.run(*layer, workers), false);
      if (!fault.empty()) return fault;
    }
    return "";
  });
}

TEST_P(Int8, TheLongestSumFits) {
  constexpr int64_t kLongest = 65793;  // 255 * -128 times this is just above -2^31.
  CaseSpec spec{.shape = {1, 1, kLongest, 1, {{}}}, .bias = false};
  spec.types = {Type::u8, Type::s8, Type::s32};
  const Case data(spec);
  fill_with(data.input(), 255);
  fill_with(data.weights(), -128);
  EXPECT_EQ(data.run(*data.make_layer({GetParam()}), 1), std::vector{255. * -128 * kLongest});
}

TEST_P(Int8, BitsAreTheSameOnEveryBackEndAndThreadCount) {
  check_property(is_native() ? 40 : 6, [] {
    const CaseSpec spec = draw_int8_case();
    const Case data(spec);
    const Target witness = plainest_target();
    const std::vector<double> wanted =
        data.run(*data.make_layer({witness}), {conv::DirectScheme{}});
    const auto check = [&](const auto& outputs, const conv::Scheme&) {
      return same_values(outputs, wanted) ? "" : "other bits: " + spec.text();
    };
    return data.for_each_plan(draw_small_cpu(GetParam()), false, check, 2);
  });
}

// Some calls change only values, and so meet the last one's plan. Others change which there are.
TEST_P(Int8, ScalesAndZeroPointsChangeBetweenCalls) {
  check_property(is_native() ? 20 : 3, []() -> std::string {
    const bool winograd = one_in(4);
    CaseSpec spec = draw_int8_case(winograd);
    const auto layer = Case(spec).make_layer({GetParam()}, winograd);
    const int workers = draw_workers();
    for (int turn = 0; turn < 4; ++turn) {
      const Case data(spec);
      const std::string fault = data.fault(data.run(*layer, workers), false);
      if (!fault.empty()) return "call " + std::to_string(turn) + ": " + fault;
      for (reference::Quantizer* each :
           {&spec.quantization.input, &spec.quantization.weights, &spec.quantization.output}) {
        for (float& scale : each->scales) scale *= 1.25F;
        for (int32_t& zero_point : each->zero_points) zero_point ^= 0x55;
      }
      if (turn == 1) draw_quantization(spec);
    }
    return "";
  });
}

TEST_P(Int8, NewWeightsAreUsedWithTheZeroPoints) {
  check_property(is_native() ? 20 : 3, [] {
    const bool winograd = one_in(4);
    const CaseSpec spec = draw_int8_case(winograd);
    const Case before(spec);
    fill_with(before.weights(), 7);
    const auto layer = before.make_layer({GetParam()}, winograd);
    before.run(*layer, 1);
    const Case after(spec);
    after.set_weights_of(*layer, draw_workers());
    return after.fault(after.run(*layer, 1), false);
  });
}

TEST_P(Int8, WinogradGivesTheBitsOfDirect) {
  check_property(is_native() ? 25 : 3, [] {
    const CaseSpec spec = one_in(3) ? draw_bare_sums(true) : draw_int8_case(true);
    const Case data(spec);
    const std::vector<double> direct =
        data.run(*data.make_layer({GetParam()}), {conv::DirectScheme{}});
    const auto check = [&](const auto& outputs, const conv::Scheme&) {
      return same_values(outputs, direct) ? "" : "other bits: " + spec.text();
    };
    return data.fault(direct, false) +
           data.for_each_plan(draw_small_cpu(GetParam()), true, check, 5);
  });
}

// One tile's pixels. Less its zero point, an input is 0 or 255, and in odd channels 0 or -255.
CaseSpec widest_inputs(int64_t channels) {
  const reference::ConvAxis axis{.input = 6, .output = 4, .kernel = 3};
  CaseSpec spec{.shape = {1, 1, channels, 2, {axis, axis}}, .bias = false};
  spec.types = {Type::u8, Type::s8, Type::s32};
  for (int64_t i = 0; i < channels; ++i)
    spec.quantization.input.zero_points.push_back(i % 2 == 0 ? 0 : 255);
  return spec;
}

// A transform is largest where the signs of its values are a column's times a row's.
TEST_P(Int8, WinogradsTransformsFitSixteenBits) {
  const Case data(widest_inputs(112));
  const auto layer = data.make_layer({GetParam()}, true);
  for (uint64_t round = 0; round < 4; ++round) {
    reference::Random random(round);
    std::array<uint32_t, 112> signs{};
    for (uint32_t& bits : signs) bits = random.next();
    const auto is_low = [&](const reference::Index& i) {
      return ((signs[i[1]] >> i[2] ^ signs[i[1]] >> (8 + i[3])) & 1) != 0;
    };
    const Case extreme(widest_inputs(112));
    const reference::View& x = extreme.input();
    const reference::View& w = extreme.weights();
    reference::for_each_index(x.shape,
                              [&](const reference::Index& i) { x[i] = is_low(i) ? 0 : 255; });
    reference::for_each_index(w.shape,
                              [&](const reference::Index& i) { w[i] = is_low(i) ? -128 : 127; });
    extreme.set_weights_of(*layer, 1);
    for (const conv::Tile& tile : {tile_3x3(2, 2), tile_3x3(2, 4), tile_3x3(4, 4)}) {
      EXPECT_EQ(extreme.fault(extreme.run(*layer, {conv::WinogradScheme{tile}}), true), "");
    }
  }
}

// Gives a case whose two outputs are 255 times `magnitudes`, and the negative of that.
Case largest_sums(int64_t channels, int64_t magnitudes) {
  Case data(widest_inputs(channels));
  const reference::View& x = data.input();
  const reference::View& w = data.weights();
  reference::for_each_index(x.shape,
                            [&](const reference::Index& i) { x[i] = i[1] % 2 == 0 ? 255 : 0; });
  std::array left{magnitudes, magnitudes};
  reference::for_each_index(w.shape, [&](const reference::Index& i) {
    const int64_t size = std::min<int64_t>(left[i[0]], 127);
    left[i[0]] -= size;
    w[i] = float((i[0] + i[1]) % 2 == 0 ? size : -size);
  });
  return data;
}

TEST_P(Int8, EachTileIsExactUpToItsLimitAndUnusedBeyond) {
  for (const auto& [tile, bits] :
       {std::pair{tile_3x3(4, 4), 25}, {tile_3x3(2, 4), 27}, {tile_3x3(2, 2), 29}}) {
    const int64_t most = (int64_t{1} << bits) / 255;
    const int64_t channels = most / 127 / 9 + 1;
    const Case under = largest_sums(channels, most);
    const Case over = largest_sums(channels, most + 1);
    const auto layer = under.make_layer({GetParam()}, true);
    EXPECT_TRUE(conv::is_accurate(layer->problem_of(under.call(1)), tile));
    const std::vector<double> outputs = under.run(*layer, {conv::WinogradScheme{tile}});
    EXPECT_EQ(outputs[0], 255 * most);
    EXPECT_EQ(under.fault(outputs, true), "");
    EXPECT_EQ(under.fault(under.run(*layer, 1), true), "");

    over.set_weights_of(*layer, 1);  // The plan of the last call may not serve the next.
    EXPECT_FALSE(conv::is_accurate(layer->problem_of(over.call(1)), tile));
    EXPECT_EQ(over.fault(over.run(*layer, 1), true), "");
    EXPECT_EQ(over.fault(over.run(*over.make_layer({GetParam()}, true), 1), true), "");
  }
}

TEST_P(Int8, AWrongValueIsNoticed) {
  for (const Type type : {Type::u8, Type::s32, Type::bf16}) {
    CaseSpec spec = spec_3x3(1, 5, 7, 4);
    spec.types = {Type::u8, Type::s8, type};
    spec.quantization = {.weights = {{0.001F}, {}}, .output = {{}, {100}}};
    const Case data(spec);
    std::vector<double> outputs = data.run(*data.make_layer({GetParam()}), 1);
    EXPECT_EQ(data.fault(outputs, false), "");
    outputs.back() += 1;
    EXPECT_NE(data.fault(outputs, false), "");
  }
}

ON_ALL_TYPED_BACKENDS(Int8);

}  // namespace
}  // namespace tilefold::impl
