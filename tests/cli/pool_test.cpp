// The pool and reorder drivers.
#include <algorithm>
#include <cmath>

#include "reference/pool.hpp"
#include "support.hpp"

namespace tilefold::cli {
namespace {

// Windows of 3 at -3, -1, 1 and 3 over five inputs.
constexpr ConvAxis kPooledAxis{.input = 5, .output = 4, .kernel = 3, .stride = 2, .padding = 3};

template <class Element>
std::vector<double> row(int64_t count, const Element& element) {
  std::vector<double> values(static_cast<size_t>(count));
  std::ranges::generate(values, [&, x = 0]() mutable { return element(Index{0, 0, x++}); });
  return values;
}

TEST(PoolReference, MatchesAWorkedExample) {
  std::array<float, 5> inputs = {-4, -2, -2, -5, 7};
  std::array<float, 4> gradients = {6, 12, 24, 48};
  const View input{inputs.data(), {1, 1, 5}, {0, 0, 1}};
  const View grad_output{gradients.data(), {1, 1, 4}, {0, 0, 1}};
  const auto forward = [&](int32_t kind) {
    const PoolReference pool{kind, {kPooledAxis}, -99};
    return row(4, [&](const Index& i) { return pool.total(input, i) / pool.divisor(i); });
  };
  const auto backward = [&](int32_t kind) {
    const PoolReference pool{kind, {kPooledAxis}};
    return row(5, pool.gradient(grad_output, input));
  };
  EXPECT_THAT(forward(TILEFOLD_POOL_MAX), ElementsAre(-99, -2, -2, 7));
  EXPECT_THAT(forward(TILEFOLD_POOL_AVERAGE), ElementsAre(0, -3, -3, 1));
  EXPECT_THAT(forward(TILEFOLD_POOL_AVERAGE_WITH_PADDING), ElementsAre(0, -2, -3, 2.0 / 3));
  EXPECT_THAT(backward(TILEFOLD_POOL_MAX), ElementsAre(0, 36, 0, 0, 48));
  EXPECT_THAT(backward(TILEFOLD_POOL_AVERAGE), ElementsAre(6, 14, 8, 32, 24));
  EXPECT_THAT(backward(TILEFOLD_POOL_AVERAGE_WITH_PADDING), ElementsAre(4, 12, 8, 24, 16));
}

TEST(Descriptors, OfPoolingAndReorder) {
  const Problem pool = read("--dt=s8:f16 --pool --alg=avg_p ic3ih9kh3sh2dw1").problems.at(0);
  EXPECT_THAT(pool.output.shape, ElementsAre(2, 3, 4, 4));
  EXPECT_EQ(pool.output.type, TILEFOLD_F16);
  EXPECT_EQ(pool.algorithm, TILEFOLD_POOL_AVERAGE_WITH_PADDING);
  const Problem reorder =
      read("--reorder --dtag=axb --attr-scales=dst:per_dim_2 2x3x4_na*2").problems.at(0);
  EXPECT_THAT(reorder.input.strides, ElementsAre(12, 4, 1));
  EXPECT_THAT(reorder.output.strides, ElementsAre(12, 1, 3));
  EXPECT_EQ(reorder.axis, 2);
  EXPECT_EQ(reorder.repeats, 2);
  EXPECT_THAT(error_of("--pool --alg=wino ic3iw3kw1"), HasSubstr("max, avg_np and avg_p"));
  EXPECT_THAT(error_of("--reorder 2xx3"), HasSubstr("expected a shape"));
  EXPECT_THAT(error_of("--reorder 2x3y"), HasSubstr("at 'y'"));
  EXPECT_THAT(error_of("--reorder --dt=s8 --ddt=u8 2x3"), HasSubstr("not by both"));
  const Problem by_pair = read("--reorder --dt=s8:f16 2x3").problems.at(0);
  EXPECT_EQ(by_pair.input.type, TILEFOLD_S8);
  EXPECT_EQ(by_pair.output.type, TILEFOLD_F16);
  EXPECT_EQ(read("--reorder 1x1x1x1x1x1 --attr-scales=src:3,dst:4 2x3").skipped_count(), 3);
}

TEST(Check, PassesPooling) {
  expect_passes(
      "--pool --alg=max,avg_np,avg_p --dir=FWD_D,BWD_D --dt=f32,bf16 --tag=abx,aBx8b "
      "ic9iw5ow4kw3sw2pw3 ic3ih9oh2kh2sh2dh1ph1",
      48);
  expect_passes(
      "--pool --alg=max,avg_np --dt=s32,u8:s8,f16:u8 --attr-post-ops=,add:s8:per_oc+sum "
      "ic5id3kd2pd1",
      12);
}

// A reference must walk neither the padding of a window, nor a window again for each of its inputs.
TEST(Check, TakesTimeByTheImageAndNotByTheWindow) {
  expect_passes(
      "--pool --alg=max,avg_np,avg_p --dir=FWD_D,BWD_D ic8ih4kh10000001ph5000000 "
      "ic2id3kd2000000001pd1000000000 ic2iw9kw100000001sw70000000dw9pw600000000",
      18);
  expect_passes("--pool --dir=BWD_D mb1ic1iw1500kw3001pw1500", 1);
  expect_passes("--lrn --dir=BWD_D mb1ic1500ls10000001", 1);
}

TEST(Check, IsNoMoreLenientUnderAVastWindow) {
  const auto nudge = [](const Data& data) { floats_of(data.output)[0] += 0.01F; };
  EXPECT_THAT(verdict("--pool --alg=avg_np --dt=u8:f32 ic1ih4kh10000001ph5000000", nudge),
              HasSubstr("[0,0,0,0] is "));
}

TEST(Check, PassesReorder) {
  expect_passes("--reorder --sdt=f32,s32 --ddt=s32,f16,u8 --dtag=axb,aBx8b 2x9x5x7", 12);
  expect_passes(
      "--reorder --sdt=s8 --ddt=u8 --attr-scales=src:per_dim_0+dst:common:0.3 "
      "--attr-zero-points=src:common:-3+dst:per_dim_0 70 5x9",
      2);
}

TEST(Check, CatchesOneStepInPoolingAndReorder) {
  const auto nudge = [](const Data& data) {
    data.results[0].array.element({1, 2, 3})[0] ^= std::byte{1};
  };
  for (const char* problem :
       {"--pool ic3iw9kw2", "--pool --alg=avg_np --dt=u8 ic3iw9kw3", "--pool --dir=BWD_D ic3iw9kw2",
        "--pool --dir=BWD_D --alg=avg_p --dt=f16 ic3iw9kw2", "--reorder --sdt=s32 --ddt=s32 2x3x4",
        "--reorder --sdt=u8 --ddt=bf16 2x3x4"}) {
    EXPECT_THAT(verdict(problem, nudge), HasSubstr("[1,2,3] is ")) << problem;
  }
}

}  // namespace
}  // namespace tilefold::cli
