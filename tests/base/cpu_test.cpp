// Tests the names and the order of back ends, and those parts of other systems' layers that run
// anywhere.
#include "base/cpu.hpp"

#include <gtest/gtest.h>

#include "base/arm_cores.hpp"
#include "base/error.hpp"
#include "base/os/windows/groups.hpp"
#include "base/page_runs.hpp"
#include "tests/support/backends.hpp"

namespace tilefold::impl {
namespace {

TEST(Isa, NamesParseInAnyCase) {
  EXPECT_EQ(parse_isa("AVX2"), Isa::avx2);
  EXPECT_EQ(parse_isa(isa_name(Isa::interpreter)), Isa::interpreter);
  EXPECT_THROW(parse_isa("sse"), InvalidArgument);
}

TEST(Isa, EachBackEndFallsToTheNextAndAtLastToTheInterpreter) {
  std::string names;
  for (Isa isa : {Isa::amx, Isa::neon_bf16}) {
    for (; isa != Isa::interpreter; isa = fallback_of(isa)) {
      EXPECT_EQ(Target::native(isa).isa, isa);
      names += concat(isa_name(isa), " ");
    }
  }
  EXPECT_EQ(names,
            "amx avx512_bf16 avx512_vnni avx512 avx2_vnni avx2 neon_bf16 neon_i8mm neon_dot neon ");
}

TEST(Isa, OfAnotherArchitectureCapsNothing) {
  EXPECT_EQ(best_isa(kIsArm ? Isa::avx2 : Isa::neon), best_isa());
  EXPECT_EQ(best_isa(kIsArm ? Isa::neon : Isa::avx2), plainest_target().isa);
  EXPECT_EQ(best_isa(Isa::interpreter), Isa::interpreter);
}

TEST(ArmCores, AreKnownWhateverTheirRevision) {
  EXPECT_EQ(describe_arm_core(0x413fd0c1).name, "Arm Neoverse N1");
  EXPECT_EQ(describe_arm_core(0x410fd4f1).vector_units, 4);
  EXPECT_EQ(describe_arm_core(0x611f0231).name, "Apple silicon");
  EXPECT_EQ(describe_arm_core(0x480fd0c0).vector_units, 2);
}

TEST(PageRuns, NeverOverlapAndAreUsedAgain) {
  PageRuns<8> runs;
  EXPECT_EQ(runs.take(2), 0U);
  EXPECT_EQ(runs.take(1), 2U);
  EXPECT_EQ(runs.take(2), 3U);
  runs.give_back(0, 2);
  EXPECT_EQ(runs.take(4), std::nullopt);
  EXPECT_EQ(runs.take(3), 5U);
  runs.give_back(2, 1);
  EXPECT_EQ(runs.take(3), 0U);
  EXPECT_EQ(runs.take(1), std::nullopt);
}

TEST(ProcessorGroups, AreFilledFromTheCallersOn) {
  const auto size_of = [](int group) { return group == 1 ? 2 : 3; };
  std::vector<int> groups(10);
  for (int i = 0; i < 10; ++i) groups[i] = os::group_of_member(i, 1, 3, size_of);
  EXPECT_EQ(groups, (std::vector{1, 1, 2, 2, 2, 0, 0, 0, 1, 1}));
}

}  // namespace
}  // namespace tilefold::impl
