// int8: sums are exact, and outputs are the same on every CPU.
#include "tests/support/backends.hpp"
#include "tests/support/case.hpp"
#include "tests/support/property.hpp"

namespace tilefold::impl {
namespace {

using Int8 = BackendTest;

int draw_workers() { return static_cast<int>(draw(1, 3)); }

// Its output is the sums themselves.
CaseSpec draw_bare_sums() {
  CaseSpec spec = draw_int8_case();
  spec.bias = false;
  spec.post_ops.clear();
  spec.types.output = Type::s32;
  spec.quantization = {.input = {{}, spec.quantization.input.zero_points}};
  return spec;
}

void fill_with(const cli::View& tensor, int64_t value) {
  cli::for_each_index(tensor.shape, [&](const cli::Index& i) { tensor[i] = float(value); });
}

TEST_P(Int8, SumsAreExactUnderEveryPlan) {
  check_property(is_native() ? 80 : 15, [] {
    return Case(draw_bare_sums()).fault_of_plans(draw_small_cpu(GetParam()), false);
  });
}

TEST_P(Int8, OutputsFollowTheFormulaUnderEveryPlan) {
  check_property(is_native() ? 120 : 15, [] {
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
    const Target witness = can_run(Isa::avx2) ? kAvx2 : kAvx2.interpreted();
    const std::vector<double> wanted = data.run(*data.make_layer({witness}), {conv::DirectPlan{}});
    const auto check = [&](const auto& outputs, const conv::Plan&) {
      return same_values(outputs, wanted) ? "" : "other bits: " + spec.text();
    };
    return data.for_each_plan(draw_small_cpu(GetParam()), false, check, 2);
  });
}

// Some calls change only values, and so meet the last one's plan. Others change which there are.
TEST_P(Int8, ScalesAndZeroPointsChangeBetweenCalls) {
  check_property(is_native() ? 20 : 3, []() -> std::string {
    CaseSpec spec = draw_int8_case();
    const auto layer = Case(spec).make_layer({GetParam()});
    const int workers = draw_workers();
    for (int turn = 0; turn < 4; ++turn) {
      const Case data(spec);
      const std::string fault = data.fault(data.run(*layer, workers), false);
      if (!fault.empty()) return "call " + std::to_string(turn) + ": " + fault;
      for (cli::Quantizer* each :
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
    const CaseSpec spec = draw_int8_case();
    const Case before(spec);
    fill_with(before.weights(), 7);
    const auto layer = before.make_layer({GetParam()});
    before.run(*layer, 1);
    const Case after(spec);
    after.set_weights_of(*layer, draw_workers());
    return after.fault(after.run(*layer, 1), false);
  });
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
