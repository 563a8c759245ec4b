// The drivers whose operation is a node of a network.
#include <cmath>

#include "reference/rearrange.hpp"
#include "reference/resize.hpp"
#include "support.hpp"

namespace tilefold::cli {
namespace {

Shape output_of(const std::string& line) { return read(line).problems.at(0).output.shape; }

TEST(Descriptors, OfNodesGiveTheirOutputs) {
  EXPECT_THAT(output_of("--bnorm --flags=G --mb=3 ic4ih5"), ElementsAre(3, 4, 5, 5));
  EXPECT_THAT(output_of("--reduction 2x3x4:1x3x1"), ElementsAre(1, 3, 1));
  EXPECT_THAT(output_of("--binary 8x1x6:1x7"), ElementsAre(8, 7, 6));
  EXPECT_THAT(output_of("--matmul 1x3x4:2x4x5:2x3x5n\"name\""), ElementsAre(2, 3, 5));
  EXPECT_THAT(output_of("--concat --axis=2 --dtag=undef 2x3x4:2x3x0:2x3x1"), ElementsAre(2, 3, 5));
  EXPECT_THAT(output_of("--resampling ic3ih4oh9"), ElementsAre(2, 3, 9, 9));
  EXPECT_THAT(output_of("--resampling ic3ih5iw4sh0.5sw1.5"), ElementsAre(2, 3, 2, 6));
  EXPECT_THAT(output_of("--slice --range=::-2 2x7"), ElementsAre(2, 4));
  EXPECT_THAT(output_of("--pad --padding=1x2:0x-1 2x3x4"), ElementsAre(2, 4, 5));
  EXPECT_THAT(output_of("--pixel-shuffle --factor=3 2x18x1x2"), ElementsAre(2, 2, 3, 6));
  EXPECT_THAT(output_of("--transpose 2x3x4"), ElementsAre(4, 3, 2));
}

TEST(Descriptors, OfNodesGiveEachTensorItsTypeAndLayout) {
  const Problem binary = read("--binary --sdt=bf16:f16 --stag=abx:axb 2x3x4:2x3x4").problems.at(0);
  EXPECT_EQ(binary.input.type, TILEFOLD_BF16);
  EXPECT_EQ(binary.operands.at(0).type, TILEFOLD_F16);
  EXPECT_THAT(binary.operands.at(0).strides, ElementsAre(12, 1, 3));
  EXPECT_THAT(read("--lnorm --tag=tnc:ntc 2x3x4").problems.at(0).output.strides,
              ElementsAre(4, 8, 1));
  EXPECT_THAT(read("--matmul --wtag=ba 2x3:3x4").problems.at(0).more_inputs.at(0).strides,
              ElementsAre(1, 3));
}

TEST(Descriptors, OfNodesAreSkippedForWhatTheLibraryLacks) {
  for (const char* line :
       {"--bnorm ic4", "--bnorm --flags=G --dir=BWD_DW ic4", "--gnorm --flags=G ic4iw2",
        "--lnorm --dt=s8 2x3", "--lnorm --dir=BWD_D 2x3", "--reduction --alg=max 2x3:2x1",
        "--binary --alg=EQ 2:2", "--binary --attr-scales=src1:common:2 2:2",
        "--eltwise --alg=relu_dst 2", "--eltwise --attr-post-ops=sum 2", "--eltwise 1x1x1x1x1x1",
        "--matmul --dt=u8:s8:f32 2x3:3x4", "--concat --axis=2 2x3:2x3",
        "--resampling --alg=linear --coordinates=pytorch_exact ic1iw2ow3",
        "--pad --alg=reflect --padding=3 2x3"}) {
    EXPECT_EQ(read(line).skipped_count(), 1) << line;
  }
}

TEST(Descriptors, OfNodesThatAreMalformedNameTheRule) {
  for (const auto& [line, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--gnorm g3ic4iw2", "multiple"},
           {"--gnorm --flags=M ic4iw2", "among GCH"},
           {"--lnorm --axes=0x2 2x3x4", "neighbours"},
           {"--reduction 2x3", "two shapes"},
           {"--reduction 2x4:2x2", "or 1"},
           {"--binary 2x3:2x4", "or 1"},
           {"--binary 2:2:2", "expected n"},
           {"--matmul 2x3:4x5", "BxMxK:BxKxN"},
           {"--matmul 2x3:3x5:2x6", "third shape"},
           {"--concat 2x3:3x3", "only along axis 1"},
           {"--concat --stag=ab:ba 2x3:2x3:2x3", "one for each"},
           {"--stag=abx:axb ic1oc1iw1kw1", "one for each"},
           {"--resampling ic1ih2iw3oh4", "ow is missing"},
           {"--resampling --coordinates=corner ic1iw2ow3", "half_pixel"},
           {"--slice --range=1:2:0 2x3", "step"},
           {"--pad 2x3", "--padding"},
           {"--pad --padding=-2 2x3", "crops"},
           {"--pixel-shuffle 1x6x2x2", "multiple of 4"},
           {"--reshape 2x3:7", "as many elements"},
           {"--transpose --axes=1x1 2x3", "each axis once"}}) {
    EXPECT_THAT(error_of(line), HasSubstr(cause)) << line;
  }
}

std::vector<double> values_of(const Formula& formula) {
  std::vector<double> values;
  for_each_index(formula.shape, [&](const Index& at) { values.push_back(formula.at(at).value); });
  return values;
}

TEST(Reference, RearrangesAndResizesAsPyTorchAndOnnxDo) {
  std::array<float, 8> counting{1, 2, 3, 4, 5, 6, 7, 8};
  const View row{counting.data(), {1, 1, 4}, {4, 4, 1}};
  const View planes{counting.data(), {1, 4, 2}, {8, 2, 1}};
  const auto resized = [&](int32_t mode, int32_t coordinates, int64_t size) {
    return values_of(ResizeReference{mode, coordinates, {}, {size}}.of(row));
  };
  EXPECT_THAT(values_of(padding_of(row, TILEFOLD_PAD_REFLECT, {2}, {1})),
              ElementsAre(3, 2, 1, 2, 3, 4, 3));
  EXPECT_THAT(values_of(padding_of(row, TILEFOLD_PAD_REPLICATE, {-1}, {2})),
              ElementsAre(2, 3, 4, 4, 4));
  EXPECT_THAT(values_of(slice_of(row, 2, 9, -4, -2)), ElementsAre(4, 2));
  EXPECT_THAT(values_of(pixel_shuffle_of(planes, 2, TILEFOLD_SHUFFLE_CHANNELS_FIRST)),
              ElementsAre(1, 3, 2, 4, 5, 7, 6, 8));
  EXPECT_THAT(values_of(pixel_shuffle_of(planes, 2, TILEFOLD_SHUFFLE_CHANNELS_LAST)),
              ElementsAre(1, 5, 2, 6, 3, 7, 4, 8));
  EXPECT_THAT(resized(TILEFOLD_RESIZE_NEAREST, TILEFOLD_COORDINATES_PYTORCH, 3),
              ElementsAre(1, 2, 3));
  EXPECT_THAT(resized(TILEFOLD_RESIZE_NEAREST, TILEFOLD_COORDINATES_PYTORCH_EXACT, 2),
              ElementsAre(2, 4));
  EXPECT_THAT(resized(TILEFOLD_RESIZE_NEAREST_HALF_DOWN, TILEFOLD_COORDINATES_HALF_PIXEL, 2),
              ElementsAre(1, 3));
  EXPECT_THAT(resized(TILEFOLD_RESIZE_LINEAR, TILEFOLD_COORDINATES_PYTORCH, 8),
              ElementsAre(1, 1.25, 1.75, 2.25, 2.75, 3.25, 3.75, 4));
  EXPECT_THAT(resized(TILEFOLD_RESIZE_LINEAR, TILEFOLD_COORDINATES_ALIGN_CORNERS, 3),
              ElementsAre(1, 2.5, 4));
}

TEST(Check, PassesTheGradientsOfGroupNorm) {
  expect_passes(
      "--gnorm --dir=BWD_D,BWD_DW --dt=f32,bf16 --tag=abx,axb:abx --flags=CH g14ic14iw70eps1e-5 "
      "g7ic14ih5eps1e-5",
      16);
  expect_passes("--gnorm --dir=BWD_DW --tag=aBx8b g2ic6id3", 1);
}

TEST(Check, PassesTheNorms) {
  const std::string all = "--dt=f32,bf16,f16 --tag=abx,axb ";
  const std::string images = " ic14iw70eps1e-5 ic14ih5iw9eps1e-5 ic14id3eps1e-5";
  expect_passes(all + "--bnorm --flags=G,GCHA" + images, 36);
  expect_passes(all + "--gnorm --flags=CH g14ic14iw70eps1e-5 g7ic14ih5eps1e-5 g2mb4ic6id3", 18);
  expect_passes(all + "--lnorm --eps=1e-6 --flags=CH,CM 7x50 2x7x19 --axes=1x2x3 7x3x4x5x2", 36);
  expect_passes("--gnorm --tag=axb,aBx8b g7mb1ic7iw20000eps1e-5", 2);
}

TEST(Check, PassesSumsAndProducts) {
  expect_passes(
      "--reduction --dt=f32,bf16,f16 --alg=sum,mean --stag=abx,axb 2x9x70:2x1x70 "
      "2x9x5x7:2x9x1x1 2x3x4x5x6:1x3x1x5x1",
      36);
  expect_passes("--reduction 1x300000:1x1", 1);
  expect_passes(
      "--matmul --dt=f32,bf16,f16 --wtag=abx,xba 7x33:33x19 2x1x5x9:1x3x9x20 --bia-dt=f32 "
      "--attr-post-ops=relu 2x1x2x3x4:2x2x1x4x5",
      18);
}

TEST(Check, PassesElementwiseChains) {
  expect_passes("--eltwise --alpha=0.5 --beta=2 --dt=f32,bf16,f16 --alg=relu,gelu_erf,pow,log 3x70",
                12);
  expect_passes(
      "--binary --dt=f32,bf16,f16 --alg=sub,div --stag=abx:axb "
      "--attr-post-ops=mul:f32:per_oc+tanh+max:s8:per_dim_0 2x9x7:2x9x7 2x1x3x5:1x9x1x5 "
      "2x3x2x3x4:2",
      18);
}

TEST(Check, PassesResampling) {
  const std::string images = " ic3iw7ow16 ic9ih6iw5oh4ow1 ic2id3sd1.7";
  expect_passes("--resampling --tag=axb --alg=nearest,linear --dt=f32,bf16,f16" + images, 18);
  expect_passes("--resampling --coordinates=pytorch" + images +
                    " --alg=linear "
                    "--coordinates=pytorch,pytorch_corners" +
                    images,
                9);
  expect_passes(
      "--resampling --alg=linear,nearest,nearest_ceil,nearest_half_down,nearest_half_up "
      "--coordinates=half_pixel,half_pixel_symmetric,pytorch_half_pixel,"
      "tf_half_pixel_for_nn,align_corners,asymmetric" +
          images,
      90);
}

TEST(Check, PassesRearranging) {
  const std::string all = "--dt=f32,bf16,f16,u8 --stag=abx,aBx8b --dtag=axb ";
  const std::string images = " 2x16x5 2x16x4x5 1x16x2x3x4";
  expect_passes(all + "--concat --axis=1,2 2x3x5:2x3x5 1x9x2x3:1x9x2x3:1x9x2x3", 32);
  expect_passes(all + "--slice --range=3:-2,::-3" + images, 48);
  expect_passes(all + "--pad --alg=zero,reflect,replicate --padding=2x-1:1x2" + images, 72);
  expect_passes(all + "--pixel-shuffle --alg=crd,dcr" + images, 48);
  expect_passes(all + "--reshape 2x12x5:2x3x4x5 2x3x4x5:6x20", 16);
  expect_passes(all + "--transpose" + images, 24);
}

TEST(Check, CatchesASmallErrorInANode) {
  const auto nudge = [](const Data& data) { data.output.view()[{0, 1, 0}] += 1e-4F; };
  for (const char* line :
       {"--bnorm --flags=G ic3iw9", "--gnorm g3ic3iw9", "--lnorm --flags=M 2x3x9",
        "--reduction 2x3x9:2x3x1", "--matmul 2x3x9:2x9x4", "--resampling --alg=linear ic3iw4ow9",
        "--binary 2x3x4:2", "--pad --padding=1 2x3x4"}) {
    EXPECT_THAT(verdict(line, nudge), HasSubstr("[0,1,0] is ")) << line;
  }
}

TEST(Check, CatchesAVarianceFromTheMeanOfSquares) {
  const auto recompute = [](const Data& data) {
    const std::span<float> x = floats_of(data.input);
    float mean = 0;
    float square = 0;
    for (const float value : x) {
      mean += value / 64;
      square += value * value / 64;
    }
    for (size_t i = 0; i < x.size(); ++i) {
      floats_of(data.output)[i] = (x[i] - mean) / std::sqrt(square - mean * mean + 1.0F / 16);
    }
  };
  EXPECT_THAT(verdict("--lnorm 1x64", recompute), HasSubstr("checked are wrong"));
}

TEST(Command, ExplainsAndTimesANode) {
  const Outcome explained = run("explain --gnorm --attr-post-ops=relu g2ic8iw9");
  EXPECT_THAT(explained.results, HasSubstr("group_norm + relu"));
  EXPECT_THAT(explained.results, HasSubstr("in 2 steps."));
  const std::string bench = "bench --json --fix-times-per-prb=2 --vs=f32 --dt=bf16 ";
  EXPECT_THAT(run(bench + "--matmul 4x5:5x6").results, HasSubstr("gflops"));
  EXPECT_THAT(run(bench + "--concat 4x5:4x6").results, HasSubstr("copy_share"));
}

}  // namespace
}  // namespace tilefold::cli
