#include "support.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {
namespace {

TEST(Command, HelpHasExamples) {
  EXPECT_THAT(run("--help").results, HasSubstr("Examples:"));
  for (const std::string command : {"check", "bench", "explain", "list", "info"}) {
    const Outcome outcome = run(command + " --help");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.results, HasSubstr("Examples:\n  tilefold " + command));
  }
}

TEST(Command, TellsItsVersionAndInstructionSet) {
  EXPECT_EQ(run("--version").results, "tilefold " + std::string(version()) + "\n");
  EXPECT_THAT(run("info").results, HasSubstr(std::string(isa())));
}

TEST(Command, ExplainsThePlan) {
  const std::string results = run("explain --alg=wino mb1ic16oc8ih12kh3").results;
  EXPECT_THAT(results, HasSubstr("output 1x8x10x10"));
  EXPECT_THAT(results, testing::ContainsRegex("plan +winograd.*scratch +[0-9].*why"));
}

TEST(Command, ExplainsEveryOperation) {
  EXPECT_THAT(run("explain --alg=wino --dir=BWD_W mb1ic16oc8ih12kh3").results,
              testing::ContainsRegex("plan +winograd"));
  EXPECT_THAT(run("explain --deconv mb1ic16oc8ih12kh2sh2").results,
              HasSubstr("weights 16x8x2x2, output 1x8x24x24"));
  EXPECT_THAT(run("explain --lrn --dir=BWD_D ic16iw5").results,
              testing::ContainsRegex("input and output 2x16x5.*plan +[a-z]"));
  EXPECT_THAT(run("explain --pool ic16iw6kw2sw2").results,
              testing::ContainsRegex("input 2x16x6, output 2x16x3.*plan +[a-z]"));
  EXPECT_THAT(run("explain --reorder --ddt=s8 2x3").results, HasSubstr("f32 to s8"));
}

TEST(Command, ExplainsWhichLayoutsPoolingCopies) {
  const auto plan = [](const std::string& tag) {
    return run("explain --pool --tag=" + tag + " ic20ih6kh2sh2").results;
  };
  EXPECT_THAT(plan("abx"), HasSubstr("fold staged"));
  EXPECT_THAT(plan("axb"), HasSubstr("fold\n"));
  EXPECT_THAT(plan("aBx8b"), HasSubstr("fold\n"));
}

TEST(Command, BadUsageHasStatusTwo) {
  for (const char* line : {"frobnicate", "check", "check ic1", "check --json ic1oc1iw1kw1",
                           "bench --match=x ic1oc1iw1kw1", "info ic1oc1iw1kw1"}) {
    const Outcome outcome = run(line);
    EXPECT_EQ(outcome.status, 2) << line;
    EXPECT_EQ(outcome.results, "") << line;
    EXPECT_THAT(outcome.notes, testing::StartsWith("tilefold: ")) << line;
  }
}

TEST(Command, ShowsWhereADriverGoes) {
  EXPECT_THAT(run("pool ic1iw1kw1").notes, HasSubstr("tilefold check --pool"));
}

TEST(Command, SkippedProblemsAreCounted) {
  const Outcome outcome = run("check --dt=f32,f64,f32:f64:f32 ic1oc1iw1kw1");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.results, HasSubstr("1 passed, 0 failed, 2 skipped"));
  EXPECT_THAT(outcome.results, HasSubstr("2 skipped: the type f64"));
  EXPECT_EQ(run("bench --dt=f64 ic1oc1iw1kw1").status, 1);
  EXPECT_EQ(run("check --alg=wino ic1oc1ih5kh1").status, 1);
}

TEST(Command, ProgressGoesOnlyToATerminal) {
  EXPECT_EQ(run("check ic1oc1iw1kw1").notes, "");
  EXPECT_EQ(run("check ic1oc1iw1kw1", true).notes, "[1/1] ic1oc1iw1kw1\r\033[K");
}

}  // namespace
}  // namespace tilefold::cli
