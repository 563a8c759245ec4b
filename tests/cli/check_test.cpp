#include "cli/check.hpp"

#include <bit>
#include <cmath>
#include <set>

#include "cli/sample.hpp"
#include "support.hpp"

namespace tilefold::cli {
namespace {

void expect_passes(const std::string& line, int count) {
  const Outcome outcome = run("check " + line);
  EXPECT_EQ(outcome.status, 0) << outcome.notes;
  EXPECT_THAT(outcome.results,
              testing::StartsWith(std::to_string(count) + " passed, 0 failed, 0 skipped"));
}

// What check prints once `plant` has had the data.
std::string verdict(const std::string& line, const std::function<void(const Data&)>& plant) {
  const Outcome outcome = capture([&](Console& console) {
    return check(read(line), console, [&](const Data& data, auto /*scratch*/) { plant(data); });
  });
  EXPECT_EQ(outcome.status, 1);
  return outcome.results;
}

TEST(Check, PassesRanksGroupsAndLayouts) {
  expect_passes(
      "--threads=2 --stag=axb,abx --dtag=axb,abx --wtag=any,xba ic3oc5iw9kw3pw4 "
      "g3ic6oc9ih7kh3sh2dh1ph1 g5ic5oc5id4kd2 mb0ic2oc2ih3kh1",
      32);
  expect_passes("--strides=999x1x90x9::999x2x99x19 ic4oc6ih5kh3", 1);
}

TEST(Check, CropsWherePaddingIsNegative) {
  expect_passes("ic2oc2ih8kh1sh2 ic2oc2ih9oh2kh3ph1 ic2oc2ih9oh3kh3", 3);
}

TEST(Check, PassesEveryPostOpInBothAlgorithms) {
  expect_passes(
      "--alg=direct,wino --attr-post-ops=relu,relu:0.1,clip:-1:2,elu:0.7,gelu_erf,gelu_tanh,"
      "swish:1.7,hardswish:0.2:0.5,hardsigmoid:0.2:0.5,logistic,tanh,mish,linear:0.3:1,abs,square,"
      "sqrt,exp,log,sum:0.3,prelu:per_oc,add:f32,sub:f32:per_oc,mul:f32:per_tensor:abx,div:f32:3,"
      "min:f32:12,max:f32:1,sum+exp+div:f32:per_tensor+tanh ic5oc19ih7kh3ph1",
      54);
}

TEST(Check, CatchesOneUnitInTheLastPlaceAndPrintsAReproducer) {
  const std::string results =
      verdict("--threads=1 --alg=direct ic3oc5ih6kh3n\"a*2\"", [](const Data& data) {
        float& value = data.output.view()[{1, 4, 3, 2}];
        value = std::nextafter(value, INFINITY);
      });
  EXPECT_THAT(results, HasSubstr("FAILED: output[1,4,3,2] is "));
  EXPECT_THAT(results,
              HasSubstr(" tilefold check --threads=1 --alg=direct 'ic3oc5ih6kh3n\"a*2\"'\n"));
  EXPECT_THAT(results, HasSubstr("0 passed, 1 failed"));
}

TEST(Check, HoldsWinogradToBothBounds) {
  const std::string problem = "--alg=wino ic8oc16ih12kh3";
  EXPECT_THAT(verdict(problem, [](const Data& data) { data.output.floats()[7] += 3e-4F; }),
              HasSubstr("1 of 3200 checked are wrong"));
  const auto scale = [](const Data& data) {
    for (float& value : data.output.floats()) value *= 1 + 3e-5F;
  };
  EXPECT_THAT(verdict(problem, scale), HasSubstr("relative L2 error"));
  EXPECT_THAT(verdict("--attr-post-ops=relu " + problem, scale), HasSubstr("relative L2 error"));
}

TEST(Check, CatchesAnUnwrittenOutputOutsideTheSample) {
  const auto unwrite = [](const Data& data) {
    data.output.view()[{0, 7, 100, 100}] = std::bit_cast<float>(kPoison);
  };
  EXPECT_THAT(verdict("mb1ic1oc16ih200kh1", unwrite), HasSubstr("output[0,7,100,100] is -nan"));
}

TEST(Check, CatchesStrayWrites) {
  EXPECT_THAT(verdict("ic3oc5ih6kh3", [](const Data& data) { data.input.floats()[9] = 0; }),
              HasSubstr("an input was changed"));
  EXPECT_THAT(verdict("ic3oc5ih6kh3", [](const Data& data) { data.output.view().data[-1] = 0; }),
              HasSubstr("outside the output"));
  EXPECT_THAT(verdict("--strides=::64x1x8 ic3oc5iw6kw3",
                      [](const Data& data) { data.output.floats()[5] = 0; }),
              HasSubstr("outside the output"));
}

TEST(CheckDeathTest, AGuardPageStopsAnOverrunWithAReproducer) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto overrun = [](const Data& data) {
    data.output.view().data[data.output.floats().size()] = 0;
  };
  EXPECT_DEATH(verdict("ic3oc5ih6kh3", overrun), "tilefold check .* ic3oc5ih6kh3");
}

TEST(Sample, HoldsEveryBorderAndTail) {
  const Shape shape = {2, 19, 30, 41};
  std::set<std::pair<int64_t, int64_t>> pixels;
  std::set<int64_t> rows_of_last_channel;
  std::set<int64_t> channels_of_last_column;
  const std::vector<Index> sample = sample_indices(shape, 1);
  for (const Index& index : sample) {
    if (index[2] % 29 == 0 || index[3] % 40 == 0) pixels.emplace(index[2], index[3]);
    if (index[1] == 18) rows_of_last_channel.insert(index[2]);
    if (index[3] == 40) channels_of_last_column.insert(index[1]);
  }
  EXPECT_EQ(pixels.size(), 30 * 41 - 28 * 39);
  EXPECT_EQ(rows_of_last_channel.size(), 30);
  EXPECT_EQ(channels_of_last_column.size(), 19);
  EXPECT_THAT(sample, testing::Contains(Index{1, 18, 29, 40}));
  EXPECT_LT(sample.size(), 1000);
}

}  // namespace
}  // namespace tilefold::cli
