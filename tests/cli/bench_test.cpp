#include <nlohmann/json.hpp>

#include "cli/bench/report.hpp"
#include "cli/bench/timing.hpp"
#include "support.hpp"

namespace tilefold::cli {
namespace {

std::vector<nlohmann::json> json_lines(const std::string& line) {
  const Outcome outcome = run("bench --json --fix-times-per-prb=3 " + line);
  EXPECT_EQ(outcome.status, 0) << outcome.notes;
  std::vector<nlohmann::json> objects;
  std::istringstream lines(outcome.results);
  for (std::string text; std::getline(lines, text);) objects.push_back(nlohmann::json::parse(text));
  return objects;
}

TEST(Timing, SidesTakeTurnsAndWarmUp) {
  std::string order;
  const auto step = [&](char name) {
    return Step{"", 1, 1, [&order, name](std::byte*, std::byte*) { order += name; }};
  };
  const auto samples =
      time_sides({{step('a'), step('b')}, {step('p')}}, {.passes = 2}, [](size_t, size_t) {});
  EXPECT_EQ(order, "ababppababpp");
  EXPECT_EQ(samples.at(0).at(1).size(), 2);
  EXPECT_EQ(samples.at(1).at(0).size(), 2);
}

TEST(Timing, Median) {
  EXPECT_EQ(median({9, 1, 2}), 2);
  EXPECT_EQ(median({9, 1, 2, 4}), 3);
}

TEST(Bench, TotalIsWeighted) {
  const Request request = read("mb1ic1000oc1000iw1kw1na*3 mb1ic1000oc1000iw2kw1nb");
  BenchReport report(request, "peer");
  const Timing ours{"one", 1};
  const Timing peer{"", 2};
  EXPECT_THAT(report.row({request.problems.data(), ours, peer}),
              testing::MatchesRegex("a\\*3 +1.0000 +2.0 +2.0000 +2.00x  one\n"));
  report.row({&request.problems[1], peer, Timing{"", 9}});
  EXPECT_THAT(report.total(), testing::MatchesRegex("total.* 5.0000 +2.0 +15.0000 +3.00x\n"));
}

TEST(Bench, EachOfSeveralDirectionsHasATotal) {
  const Request request = read("--dir=BWD_D,BWD_W ic1oc1iw1kw1na*2 ic1oc1iw1kw1");
  BenchReport report(request, "");
  Timing timing{"", 1};
  for (const Problem& problem : request.problems) {
    timing.ms *= 10;
    report.row({&problem, timing});
  }
  EXPECT_THAT(report.total(), testing::MatchesRegex("total, BWD_D +1020.0000 .*\n"
                                                    "total, BWD_W +10200.0000 .*\n"
                                                    "total, weighted +11220.0000 .*\n"));
}

TEST(Bench, LrnIsAShareOfACopy) {
  const Request request = read("--lrn ic8na");
  const Timing ours{"one", 4};
  const Timing copy{"", 1};
  EXPECT_THAT(BenchReport(request, "").row({request.problems.data(), ours, {}, copy}),
              testing::MatchesRegex("a +4.0000 +1.0000 +25%  one\n"));
  const nlohmann::json line = json_lines("--lrn --dir=BWD_D ic8ih9").at(0);
  EXPECT_EQ(line["direction"], "BWD_D");
  EXPECT_DOUBLE_EQ(line["copy_share"], line["copy_ms"].get<double>() / line["ms"].get<double>());
}

TEST(Bench, JsonCountsTheMultiplicationsOfThePlan) {
  const auto lines = json_lines("--alg=direct,wino mb1ic16oc16ih12kh3ph1");
  const double direct = 12 * 12 * 9 * 16 * 16;
  EXPECT_EQ(lines.at(0)["multiplications"], direct);
  EXPECT_EQ(lines.at(0)["bytes"], 4 * (2 * 12 * 12 * 16 + 9 * 16 * 16));
  // F(2,3) on one axis saves a third, and F(6,3) on both 80%.
  EXPECT_LE(lines.at(1)["multiplications"], direct * 2 / 3);
  EXPECT_GE(lines.at(1)["multiplications"], direct * 64 / 324);
}

TEST(Bench, JsonHasALineForEachProblemThatRan) {
  const auto lines = json_lines("--dt=f32,f64 ic4oc4ih6kh3n\"a*2\" ic4oc4iw6kw1n\xFF\\");
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(lines[0]["problem"], "--dt=f32 ic4oc4ih6kh3n\"a*2\"");
  EXPECT_GT(lines[0]["ms"], 0);
  EXPECT_EQ(lines[0]["runs"], 3);
  EXPECT_EQ(lines[0]["threads"], 1);
}

TEST(Bench, ASequenceRunsEveryOccurrence) {
  const auto lines = json_lines("--in-sequence --threads=2 ic4oc4ih6kh3na*2 ic4oc8ih9kh1");
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(lines[0]["runs"], 6);
  EXPECT_EQ(lines[1]["runs"], 3);
  EXPECT_EQ(lines[1]["threads"], 2);
}

TEST(Bench, RefusesASequenceOfTooManyCopiesAtOnce) {
  for (const char* problems : {"ic1oc1iw1kw1na*2000000000", "ic4096oc4096ih3kh3na*9",
                               "ic1oc1iw1kw1na*6000 --pool ic1iw1kw1nb*6000"}) {
    const Outcome outcome = run(std::string("bench --in-sequence ") + problems);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_EQ(outcome.results, "");
    EXPECT_THAT(outcome.notes, HasSubstr("at most 10000 layers and 4 GiB"));
  }
  EXPECT_EQ(json_lines("ic1oc1iw1kw1na*2000000000").at(0)["repeats"], 2000000000);
}

TEST(Bench, TheSameProblemInF32IsAPeer) {
  const nlohmann::json line = json_lines(
                                  "--vs=f32 --dt=u8:s8:u8 --attr-scales=wei:per_oc "
                                  "--attr-post-ops=sum:1:2:s8+add:u8 ic4oc4ih6kh3")
                                  .at(0);
  EXPECT_EQ(line["peer"], "Tilefold in f32");
  EXPECT_DOUBLE_EQ(line["ratio"], line["peer_ms"].get<double>() / line["ms"].get<double>());
}

TEST(Bench, ThePeerAgreesWithUs) {
  const Outcome probe = run("bench --vs=onednn --fix-times-per-prb=1 ic4oc4ih6kh3");
  if (probe.status == 2) {
    EXPECT_THAT(probe.notes, HasSubstr("CMAKE_PREFIX_PATH"));
    GTEST_SKIP() << "built without oneDNN";
  }
  const auto lines = json_lines(
      "--vs=onednn --stag=abx --attr-post-ops=,sum:0.5+gelu_erf+add:f32:per_tensor+prelu:per_oc "
      "ic3oc17ih9kh3sh2ph1 g2ic4oc6iw9kw3dw1 "
      "--reset --dir=FWD_B,BWD_D,BWD_WB g2ic4oc6ih9kh3sh2 --deconv g2ic4oc6ih4oh8kh3sh2ph1 "
      "--lrn --dir=FWD_I,BWD_D --alg=across,within ic32ih6 "
      "--reset --pool --dir=FWD_I,BWD_D --alg=max,avg_np ic9ih6kh3sh2ph1 "
      "--reset --reorder --ddt=u8 --dtag=aBx8b --attr-scales=dst:common:2 2x9x5 "
      "--reset --softmax --axis=1,2 2x9x5 "
      "--reset --conv --dt=u8:s8:u8,s8:s8:f32 --attr-scales=src:common:0.5+wei:per_oc "
      "--attr-zero-points=src:common:3 ic8oc9ih6kh3ph1 "
      "--reset --attr-post-ops=relu+dw:k3s2p1+add:f32:per_oc ic8oc16ih9kh1");
  ASSERT_EQ(lines.size(), 24);
  for (const nlohmann::json& line : lines) EXPECT_GT(line.value("peer_ms", 0.0), 0);
}

}  // namespace
}  // namespace tilefold::cli
