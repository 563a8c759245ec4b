// The softmax driver.
#include "support.hpp"

namespace tilefold::cli {
namespace {

TEST(Descriptors, OfSoftmax) {
  const Problem problem =
      read("--softmax --alg=SOFTMAX --inplace=false --stag=axb --mb=5 2x3x4").problems.at(0);
  EXPECT_THAT(problem.output.shape, ElementsAre(5, 3, 4));
  EXPECT_THAT(problem.output.strides, ElementsAre(12, 1, 3));
  EXPECT_EQ(problem.axis, 1);
  for (const char* flag : {"--dir=BWD_D", "--alg=LOGSOFTMAX", "--ddt=u8", "--axis=2",
                           "--inplace=true", "--attr-post-ops=relu"}) {
    EXPECT_EQ(read(std::string("--softmax ") + flag + " 2x3").skipped_count(), 1) << flag;
  }
  EXPECT_THAT(error_of("--softmax --inplace=maybe 2x3"), HasSubstr("true or false"));
}

TEST(Check, PassesSoftmax) {
  expect_passes("--softmax --sdt=f32,bf16 --ddt=f32,f16 --stag=abx,aBx8b --axis=1,2 2x3x50", 16);
}

TEST(Check, CatchesASmallErrorInSoftmax) {
  const auto nudge = [](const Data& data) {
    data.results[0].array.element({1, 2, 3})[1] ^= std::byte{1};  // By 256 in the last place.
  };
  EXPECT_THAT(verdict("--softmax 2x3x4", nudge), HasSubstr("[1,2,3] is "));
}

}  // namespace
}  // namespace tilefold::cli
