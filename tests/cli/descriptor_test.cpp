#include "support.hpp"

namespace tilefold::cli {
namespace {

ConvShape shape_of(const std::string& descriptor) { return read(descriptor).problems.at(0).shape; }

TEST(Descriptor, HasDefaults) {
  const ConvShape expected{.batch = 2,
                           .groups = 1,
                           .input_channels = 3,
                           .output_channels = 4,
                           .axes = {{.input = 8, .output = 6, .kernel = 3}}};
  EXPECT_EQ(shape_of("ic3oc4iw8kw3"), expected);
  EXPECT_EQ(shape_of("kw3_oc9_iw8_ic3_oc4_"), expected);
}

TEST(Descriptor, DeducesOutputAndPadding) {
  const auto sizes = [](const std::string& keys) {
    const ConvAxis axis = shape_of("ic1oc1" + keys).axes.at(0);
    return Shape{axis.output, axis.padding, axis.padding_after()};
  };
  EXPECT_THAT(sizes("ih224kh7sh2ph3"), ElementsAre(112, 3, 2));
  EXPECT_THAT(sizes("ih56kh1sh2"), ElementsAre(28, 0, -1));
  EXPECT_THAT(sizes("ih224oh112kh3sh2"), ElementsAre(112, 0, 1));
  EXPECT_THAT(sizes("ih9oh9kh3dh1"), ElementsAre(9, 2, 2));
  EXPECT_THAT(sizes("ih9oh0kh3"), ElementsAre(7, 0, 0));
}

TEST(Descriptor, DeducesTransposedOutputAndPadding) {
  const auto sizes = [](const std::string& keys) {
    const ConvAxis axis = shape_of("--deconv ic1oc1" + keys).axes.at(0);
    return Shape{axis.output, axis.padding, axis.swapped().padding_after()};
  };
  EXPECT_THAT(sizes("ih4kh3sh2ph1"), ElementsAre(7, 1, 1));
  EXPECT_THAT(sizes("ih4oh8kh4sh2"), ElementsAre(8, 1, 1));
  EXPECT_THAT(sizes("ih4oh9kh2sh2ph0"), ElementsAre(9, 0, -1));
}

TEST(Descriptor, ReadsLrn) {
  EXPECT_THAT(read("--lrn ic3").problems.at(0).input.shape, ElementsAre(2, 3));
  const Problem problem = read("--lrn --alg=WITHIN mb1ic3id4ls4alpha1e-2beta0.5k2").problems.at(0);
  EXPECT_THAT(problem.input.shape, ElementsAre(1, 3, 4, 4, 4));
  EXPECT_THAT(problem.lrn, testing::FieldsAre(4, 1, 1, true, 0.01F, 0.5F, 2));
}

TEST(Descriptor, CopiesWholeAxesOnly) {
  EXPECT_THAT(shape_of("ic1oc1ih8kh3sh2sw1").output(), ElementsAre(2, 1, 3, 3));
  EXPECT_THAT(shape_of("ic1oc1ih8iw8kh3kw3sh2").output(), ElementsAre(2, 1, 3, 6));
  EXPECT_THAT(shape_of("ic1oc1id8kd3").output(), ElementsAre(2, 1, 6, 6, 6));
}

TEST(Descriptor, ReadsNamesWithAndWithoutQuotes) {
  for (const std::string name : {"\"res:3x3*4\"", "res:3x3*4"}) {
    const Problem problem = read("ic1oc1iw4kw1_n" + name).problems.at(0);
    EXPECT_EQ(problem.name, "res:3x3*4");
    EXPECT_EQ(problem.repeats, 4);
  }
  EXPECT_EQ(read("ic1oc1iw4kw1nconv3x3").problems.at(0).repeats, 1);
}

TEST(Descriptor, ErrorsGiveTheCause) {
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"_ic1oc1iw4kw1", "expected a key at '_ic1"},
           {"ic1__oc1iw4kw1", "expected a key at '_oc1"},
           {"ic1oc1iw4kw1zz3", "expected a key at 'zz3'"},
           {"ic1oc1iw4kw", "kw needs a number"},
           {"ic1oc1iw4kw1pw-1", "pw needs a number"},
           {"ic1iw4kw1", "oc is missing"},
           {"g0ic1oc1iw4kw1", "g must not be 0"},
           {"ic1oc1iw4kw1sw0", "sw must not be 0"},
           {"g2ic3oc4iw4kw1", "multiples"},
           {"ic1oc1", "no spatial axis"},
           {"ic1oc1ih8iw8kh3", "kw is missing"},
           {"ic1oc1id4kd1ih4kh1", "both the h and the w axis"},
           {"ic1oc1iw2kw5", "the kernel spans 5"},
           {"ic99999999999999999999oc1iw4kw1", "not a whole number"},
           {"ic2000000000oc1id2000000000kd1", "over 2^48 elements"},
           {"ic1oc1iw9kw9000000000dw9000000000", "the w axis spans over"},
           {"--lrn ic4oc4", "those of lrn"},
           {"--lrn ic4ls0", "ls must not be 0"},
           {"--deconv ic1oc1iw2kw1pw1", "the padding crops 2"},
       }) {
    EXPECT_THAT(error_of(text), HasSubstr(cause)) << text;
  }
}

}  // namespace
}  // namespace tilefold::cli
