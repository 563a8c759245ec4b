#include "cli/check/check.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "cli/check/sample.hpp"
#include "support.hpp"
#include "tilefold/cpp/post_op_table.hpp"

namespace tilefold::cli {
namespace {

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
      "min:f32:12,max:f32:1,sum+exp+div:f32:per_tensor+tanh,soft_relu:1,soft_relu:-2,pow:0.5:0.33,"
      "pow:1:-1,pow:2:3,sqrt+pow:2:0,round ic5oc19ih7kh3ph1",
      68);
}

// A post-op that is new in the table fails here until the reference has its formula.
TEST(Check, PassesEveryRowOfThePostOpTable) {
  for (const detail::PostOpRow& row : detail::kPostOpTable) {
    SCOPED_TRACE(row.name);
    const bool has_numbers = !takes_operand(row.kind) && row.kind != detail::PostOpKind::sum;
    expect_passes("--attr-post-ops=" + std::string(row.name) + (has_numbers ? ":0.5:2" : "") +
                      " mb1ic3oc9iw14kw1",
                  1);
  }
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
  EXPECT_THAT(verdict(problem, [](const Data& data) { floats_of(data.output)[7] += 3e-4F; }),
              HasSubstr("1 of 3200 checked are wrong"));
  const auto scale = [](const Data& data) {
    for (float& value : floats_of(data.output)) value *= 1 + 3e-5F;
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
  EXPECT_THAT(verdict("ic3oc5ih6kh3", [](const Data& data) { floats_of(data.input)[9] = 0; }),
              HasSubstr("an input was changed"));
  EXPECT_THAT(verdict("ic3oc5ih6kh3", [](const Data& data) { data.output.view().data[-1] = 0; }),
              HasSubstr("outside the output"));
  EXPECT_THAT(verdict("--strides=::64x1x8 ic3oc5iw6kw3",
                      [](const Data& data) { floats_of(data.output)[5] = 0; }),
              HasSubstr("outside the output"));
}

TEST(Check, PassesGradients) {
  expect_passes(
      "--threads=2 --dir=BWD_D,BWD_W,BWD_WB --stag=axb,abx --wtag=any,xba ic3oc5iw9kw3pw4 "
      "g3ic6oc9ih7kh3sh2dh1ph1 g5ic5oc5id4kd2 mb0ic2oc2ih3kh1 --alg=wino ic5oc19ih7kh3ph1",
      60);
}

TEST(Check, InputThatNothingReadsHasNoGradient) {
  expect_passes("--dir=BWD_D,BWD_W ic2oc2ih8kh1sh2 ic2oc2ih9oh2kh3ph1 ic2oc2ih9oh3kh3", 6);
}

TEST(Check, PassesTransposedConvolutions) {
  const std::string problems =
      " g2ic4oc6ih5kh3sh2dh1ph1 ic3oc5iw4ow8kw3sw2pw1 ic3oc2id2od6kd2sd3pd0";
  expect_passes("--deconv --dir=FWD_B,BWD_D,BWD_WB --dtag=axb,abx" + problems, 18);
  expect_passes("--deconv --attr-post-ops=sum+add:f32:per_tensor+prelu:per_oc" + problems, 3);
}

TEST(Check, PassesTheForwardPassOfTraining) {
  expect_passes("--training --alg=direct,wino ic5oc19ih7kh3ph1 --deconv ic5oc3ih7kh3ph1", 4);
}

TEST(Check, PassesLrn) {
  expect_passes(
      "--lrn --dir=FWD_D,BWD_D --alg=across,within --tag=abx,axb ic7 ic19iw9ls4 "
      "ic5ih6ls3alpha2beta0.6k3 mb1ic3id4",
      32);
}

TEST(Check, CatchesOneUnitInTheLastPlaceOfEveryResult) {
  for (const std::string driver : {"--conv", "--deconv"}) {
    for (const auto& [direction, name] : {std::pair("FWD_B", "output"),
                                          {"BWD_D", "grad_input"},
                                          {"BWD_W", "grad_weights"},
                                          {"BWD_WB", "grad_bias"}}) {
      const auto nudge = [](const Data& data) {
        float& value = floats_of(data.results.back().array).back();
        value = std::nextafter(value, INFINITY);
      };
      EXPECT_THAT(verdict(driver + " --alg=direct --dir=" + direction + " ic3oc5ih6kh3", nudge),
                  HasSubstr("FAILED: " + std::string(name) + "["));
    }
  }
}

TEST(Check, HoldsRoundedResultsToBothBounds) {
  for (const auto& [problem, limit] : {std::pair("--alg=wino --dir=BWD_D ic8oc16ih12kh3", 2e-5F),
                                       {"--alg=wino --dir=BWD_W ic8oc16ih12kh3", 2e-5F},
                                       {"--lrn --dir=FWD_D ic16ih12", 2e-6F},
                                       {"--lrn --dir=BWD_D ic16ih12", 2e-6F}}) {
    const float error = 1.5F * limit;
    const auto spoil_one = [=](const Data& data) {
      *std::ranges::max_element(floats_of(data.results[0].array)) *= 1 + 10 * error;
    };
    const auto spoil_all = [=](const Data& data) {
      for (float& value : floats_of(data.results[0].array)) value *= 1 + error;
    };
    EXPECT_THAT(verdict(problem, spoil_one), HasSubstr("; 1 of ")) << problem;
    EXPECT_THAT(verdict(problem, spoil_all), HasSubstr("relative L2 error")) << problem;
  }
}

TEST(Check, LrnDataMakeTheWindowMatter) {
  const Problem problem = read("--lrn mb1ic64alpha0.00001k2").problems.at(0);
  const Data data(problem, Values::reals, Memory::aligned);
  const View& input = data.input.view();
  const double without_window = input[{0, 32}] * std::pow(2, -0.75);
  EXPECT_LT(problem.lrn.output(input, {0, 32}) / without_window, 0.7);
}

TEST(Check, CatchesAChangeToWhatAGradientReads) {
  EXPECT_THAT(
      verdict("--dir=BWD_W ic3oc5ih6kh3", [](const Data& data) { floats_of(data.output)[9] = 0; }),
      HasSubstr("an input was changed"));
  EXPECT_THAT(verdict("--lrn --dir=BWD_D ic8",
                      [](const Data& data) { floats_of(data.saved_input)[9] = 0; }),
              HasSubstr("an input was changed"));
}

TEST(CheckDeathTest, AGuardPageStopsAnOverrunWithAReproducer) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto overrun = [](const Data& data) {
    data.output.view().data[floats_of(data.output).size()] = 0;
  };
  EXPECT_DEATH(verdict("ic3oc5ih6kh3", overrun), "tilefold check .* ic3oc5ih6kh3");
}

TEST(Sample, HoldsEveryBorderAndTail) {
  const Shape shape = {2, 19, 30, 41};
  std::set<std::pair<int64_t, int64_t>> pixels;
  std::set<int64_t> rows_of_last_channel;
  std::set<int64_t> channels_of_last_column;
  std::vector<Index> sample;
  for_each_sampled(shape, 1, [&](const Index& index) { sample.push_back(index); });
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

TEST(Sample, SpendsItsBudgetEvenlyAndInOrder) {
  std::vector<Index> sample;
  for_each_sampled({2, 19, 30, 41}, 9000, [&](const Index& index) { sample.push_back(index); });
  EXPECT_EQ(std::ranges::adjacent_find(sample, std::greater_equal<>()), sample.end());
  EXPECT_THAT(sample.size(), testing::AllOf(testing::Gt(8800), testing::Le(9000)));
  std::set<std::array<int64_t, 3>> rows;
  for (const Index& index : sample) rows.insert({index[0], index[1], index[2]});
  EXPECT_EQ(rows.size(), 2 * 19 * 30);
}

TEST(Array, DrawsAreUnrelatedAndTheSameInAnyLayout) {
  const auto drawn = [](const std::string& order, int32_t type, uint64_t seed) {
    const Array array(plain_format({2, 20, 3, 300}, type, order), Memory::guarded, seed,
                      [](const Index&, Random& random) { return random.small_integer(); });
    std::vector<double> values;
    for_each_index(array.format().shape, [&](const Index& at) { values.push_back(array.at(at)); });
    return values;
  };
  const std::vector<double> x = drawn("abx", TILEFOLD_F32, 1);
  EXPECT_EQ(drawn("axb", TILEFOLD_BF16, 1), x);
  EXPECT_EQ(drawn("xba", TILEFOLD_S8, 1), x);
  for (const auto& [seed, shift] : {std::pair(2U, 0), {1U, 1}, {1U, 16}, {1U, 300}, {1U, 900}}) {
    const std::vector<double> y = drawn("abx", TILEFOLD_F32, seed);
    // Five deviations of so many products.
    EXPECT_LT(std::abs(std::inner_product(y.begin() + shift, y.end(), x.begin(), 0.0)),
              5 * 7.5 * std::sqrt(x.size()));
  }
}

TEST(GuardedBufferDeathTest, ReusedMemoryIsPoisonedAndGuardedAgain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto page = static_cast<size_t>(getpagesize());
  std::ranges::fill(GuardedBuffer(6 * page).bytes(), std::byte{1});
  const GuardedBuffer buffer(3 * page);
  EXPECT_TRUE(is_poison(buffer.bytes()));
  volatile std::byte* const first = buffer.bytes().data();
  EXPECT_DEATH(first[3 * page] = std::byte{1}, "");
  EXPECT_DEATH(first[-1] = std::byte{1}, "");
}

}  // namespace
}  // namespace tilefold::cli
