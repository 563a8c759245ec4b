// A convolution with the post-op dw.
#include "support.hpp"

namespace tilefold::cli {
namespace {

TEST(FusedDepthwise, GivesEachLayerItsPostOpsTypesAndScales) {
  const Problem problem =
      read(
          "--dt=u8:s8:s8 --attr-scales=dst:common:2+attr_post_op_dw_dst:common:4 "
          "--attr-post-ops=relu+dw:k5s2p1:u8+abs+tanh ic4oc6ih9iw8kh1kw1")
          .problems.at(0);
  EXPECT_THAT(problem.output.shape, ElementsAre(2, 6, 5, 4));
  EXPECT_EQ(problem.output.type, TILEFOLD_U8);
  const Problem& depthwise = problem.layers.at(1);
  EXPECT_EQ(problem.layers[0].post_ops.size(), 1);
  EXPECT_EQ(depthwise.post_ops.size(), 2);
  EXPECT_EQ(depthwise.input.type, TILEFOLD_S8);
  EXPECT_THAT(depthwise.weights.shape, ElementsAre(6, 1, 5, 5));
  EXPECT_EQ(depthwise.scales, (Policies{Policy{0, 2}, {}, Policy{0, 4}}));
}

TEST(FusedDepthwise, IsSkippedWhereItHasNoMeaningAndRefusedIfMalformed) {
  for (const std::string rest :
       {" ic4oc4ih5kh3", " ic4oc4iw5kw1", " --dir=BWD_D ic4oc4ih5kh1", "+sum ic4oc4ih5kh1",
        "+dw:k3s1p1 ic4oc4ih5kh1", ":u8 ic4oc4ih5kh1"}) {
    EXPECT_EQ(read("--attr-post-ops=dw:k3s1p1" + rest).skipped_count(), 1) << rest;
  }
  EXPECT_EQ(read("--deconv --attr-post-ops=dw:k3s1p1 ic4oc4ih5kh1").skipped_count(), 1);
  EXPECT_THAT(error_of("--attr-post-ops=dw:k3p1 ic4oc4ih5kh1"), HasSubstr("as in dw:k3s2p1"));
}

TEST(FusedDepthwise, PassesItsCheckInEveryType) {
  expect_passes(
      "--dir=FWD_B,FWD_I --dt=f32,bf16 --stag=abx "
      "--attr-post-ops=relu:0.5+dw:k3s2p0+tanh,add:f32:per_oc+dw:k5s1p2:bf16+add:f32:per_tensor "
      "mb1ic5oc9ih7kh1 --reset --dt=u8:s8:u8,s8:s8:s8 "
      "--attr-scales=src:common:0.25+wei:per_oc+dst:common:0.5+attr_post_op_dw_wei:per_oc "
      "--attr-post-ops=relu+dw:k3s1p1:u8+add:s8,dw:k3s2p1:s32+abs mb1ic5oc9ih7kh1",
      12);
}

TEST(FusedDepthwise, FailsItsCheckIfAnOutputIsSlightlyOff) {
  const auto plant = [](const Data& data) { floats_of(data.output)[40] += 0.01F; };
  EXPECT_THAT(verdict("--attr-post-ops=dw:k3s1p1 mb1ic5oc9ih7kh1", plant),
              HasSubstr("1 of 441 checked are wrong"));
}

}  // namespace
}  // namespace tilefold::cli
