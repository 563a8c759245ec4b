// The check of other types than f32, and of blocked layouts.
#include <cmath>
#include <set>

#include "reference/conv.hpp"
#include "reference/number_type.hpp"
#include "support.hpp"

namespace tilefold::cli {
namespace {

void put(const Array& array, const Index& index, double value) {
  store_number(array.format().type, array.element(index).data(), value);
}

TEST(NumberTypes, RoundToNearestEven) {
  EXPECT_EQ(round_to(TILEFOLD_BF16, 257), 256);
  EXPECT_EQ(round_to(TILEFOLD_BF16, -259), -260);
  EXPECT_EQ(round_to(TILEFOLD_F16, 2049.5), 2050);
  EXPECT_EQ(round_to(TILEFOLD_F16, 0x1.8p-24), 0x1p-23);
  EXPECT_EQ(round_to(TILEFOLD_F16, 65519), 65504);
  EXPECT_EQ(round_to(TILEFOLD_F16, -65520), -INFINITY);
  EXPECT_EQ(round_to(TILEFOLD_S8, 2.5), 2);
  EXPECT_EQ(round_to(TILEFOLD_S8, NAN), -128);
  EXPECT_EQ(round_to(TILEFOLD_U8, 255.5), 255);
  EXPECT_EQ(round_to(TILEFOLD_S32, INFINITY), 2147483520);
}

TEST(NumberTypes, EverySixteenBitValueSurvivesAStore) {
  for (const auto& [type, one] : {std::pair(TILEFOLD_BF16, 0x3F80), {TILEFOLD_F16, 0x3C00}}) {
    for (int pattern = 0; pattern < 1 << 16; ++pattern) {
      auto bits = static_cast<uint16_t>(pattern);
      auto* const address = reinterpret_cast<std::byte*>(&bits);
      const double value = load_number(type, address);
      ASSERT_EQ(value == 1, pattern == one);
      if (std::isnan(value)) continue;
      bits = 0;
      store_number(type, address, round_to(type, value));
      ASSERT_EQ(bits, pattern);
    }
  }
}

TEST(Int8Data, HoldWholeSumsOfExtremes) {
  for (const auto& [types, product] :
       {std::pair("u8:s8:s32", 255 * -128), {"s8:s8:s32", 128 * 128}}) {
    const Problem problem = read("--dt=" + std::string(types) + " ic64oc8ih8kh3").problems.at(0);
    const Data data(problem, Values::integers, Memory::aligned);
    EXPECT_EQ(conv_output(problem.shape, data.input.view(), data.parameters.weights.view(), {0, 1}),
              576.0 * product);
    const std::span<std::byte> bytes = data.input.bytes();
    EXPECT_EQ(std::set(bytes.begin(), bytes.end()).size(), 256);
  }
}

TEST(Int8Data, AreMostlyInsideAnEightBitOutput) {
  const Outcome outcome = capture([](Console& console) {
    return check(read("--dt=u8:s8:s8 --attr-scales=wei:per_oc ic64oc32ih8kh3"), console,
                 [](const Data& data, auto /*scratch*/) {
                   const auto inside =
                       std::ranges::count_if(data.output.bytes(), [](std::byte byte) {
                         return byte != std::byte{0x7F} && byte != std::byte{0x80};
                       });
                   EXPECT_GT(inside, 0.8 * static_cast<double>(data.output.bytes().size()));
                 });
  });
  EXPECT_EQ(outcome.status, 0) << outcome.results;
}

TEST(Check, PassesSixteenBitTypes) {
  expect_passes(
      "--dt=bf16,f16:f16:f32,f32:bf16:f16 --bia-dt=bf16 --dir=FWD_B,BWD_D,BWD_WB "
      "--alg=direct,wino ic5oc19ih7kh3ph1 --alg=auto --deconv g2ic4oc6iw5kw3sw2",
      27);
  expect_passes(
      "--dt=f16 --attr-post-ops=mul:u8:per_oc+sum:0.5:3+add:bf16:per_tensor+sub:s32 ic3oc5iw9kw3",
      1);
}

TEST(Check, PassesLrnInEveryTypeAndLayout) {
  expect_passes("--lrn --dir=FWD_D,BWD_D --dt=bf16,f16 --tag=abx,aBx8b ic11iw7", 8);
}

TEST(Check, PassesInt8) {
  expect_passes(
      "--dt=u8:s8:u8,s8:s8:bf16 --attr-scales=,src:common:0.3+wei:per_oc+dst:per_oc "
      "--attr-zero-points=,src:per_oc+dst:common:3 ic5oc19ih5kh3ph1 "
      "--deconv g2ic4oc6iw5kw3sw2",
      16);
  expect_passes("--dt=s8:s8:s8 --bia-dt=s32 --attr-post-ops=sum:0.5:2:u8+relu ic5oc9iw5kw3", 1);
  // The weights are narrowed until the library takes them.
  expect_passes("--dir=FWD_I --dt=u8:s8:s32 mb1ic70000oc2iw2kw1", 1);
}

TEST(Check, PassesBlockedLayouts) {
  expect_passes("--dir=FWD_B,BWD_D,BWD_W --stag=aBx8b --dtag=abx,nChw16c ic9oc19ih9oh3kh3", 6);
  expect_passes("--dtag=aBx8b --attr-post-ops=sum+add:f32:per_tensor+exp ic3oc9iw5kw3", 1);
}

TEST(Check, CatchesOneStepInEveryType) {
  for (const std::string types : {"bf16", "f16", "u8:s8:s8", "s8:s8:u8"}) {
    const auto nudge = [](const Data& data) { data.output.element({1, 2, 3})[0] ^= std::byte{1}; };
    EXPECT_THAT(verdict("--dt=" + types + " ic3oc5iw6kw3", nudge),
                HasSubstr("FAILED: output[1,2,3] is "));
  }
}

TEST(Check, CatchesAnInt8SumThatWentThroughF32) {
  const auto round = [](const Data& data) {
    const Index index{0, 3};
    put(data.output, index, static_cast<float>(data.output.at(index)));
  };
  EXPECT_THAT(verdict("--dir=FWD_I --dt=u8:s8:s32 ic601oc4iw2kw1", round),
              HasSubstr("is 19463384, expected 19463385"));
}

TEST(Check, CatchesAnUnwrittenElementOfAnyTypeOutsideTheSample) {
  const auto unwrite = [](const Data& data) {
    std::ranges::fill(data.output.element({0, 1, 100, 100}), kPoisonByte);
  };
  for (const std::string types : {"bf16", "u8:s8:u8"}) {
    EXPECT_THAT(verdict("--dt=" + types + " mb1ic1oc8ih160kh1", unwrite), HasSubstr("FAILED"));
  }
}

TEST(Check, PoisonsAnInputsPaddingAndWantsZerosInAnOutputs) {
  const auto plant = [](const Data& data) {
    EXPECT_TRUE(std::isnan(data.input.at({1, 3, 5})));
    put(data.output, {1, 7, 3}, 1);
  };
  EXPECT_THAT(verdict("--stag=aBx8b --dtag=aBx8b ic3oc5iw6kw3", plant),
              HasSubstr("not padded with zeros"));
}

}  // namespace
}  // namespace tilefold::cli
