#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cli/benchdnn/batch_file.hpp"
#include "support.hpp"

namespace tilefold::cli {
namespace {

std::vector<std::string> texts(const std::string& line) {
  std::vector<std::string> all;
  for (const Problem& problem : read(line).problems) all.push_back(problem.text());
  return all;
}

Problem first(const std::string& flags) { return read(flags + " ic4oc6ih5kh3").problems.at(0); }

TEST(Flags, AlternativesMultiplyAndHoldUntilReset) {
  EXPECT_THAT(
      texts("--mb=1,3 --stag=,abx ic1oc1iw1kw1 --reset ic2oc2iw1kw1"),
      ElementsAre("--mb=1 ic1oc1iw1kw1", "--mb=3 ic1oc1iw1kw1", "--stag=abx --mb=1 ic1oc1iw1kw1",
                  "--stag=abx --mb=3 ic1oc1iw1kw1", "ic2oc2iw1kw1"));
  EXPECT_THAT(texts("--match=ic2 ic1oc1iw1kw1 ic2oc2iw1kw1"), ElementsAre("ic2oc2iw1kw1"));
}

TEST(Flags, SetBiasAlgorithmAndBatch) {
  EXPECT_TRUE(first("--skip-impl=ref").has_bias);
  EXPECT_FALSE(first("--dir=FWD_I").has_bias);
  EXPECT_TRUE(first("--bia-dt=f32 --dir=fwd_d").has_bias);
  EXPECT_EQ(first("--conv").algorithm, TILEFOLD_ALGORITHM_AUTO);
  EXPECT_EQ(first("--alg=Winograd").algorithm, TILEFOLD_ALGORITHM_WINOGRAD);
  EXPECT_EQ(first("--mb=7").shape.batch, 7);
  EXPECT_EQ(first("--mb=0").shape.batch, 2);
}

TEST(Flags, DirectionsSetThePassAndTheBias) {
  EXPECT_EQ(first("--dir=BWD_D").direction.pass, TILEFOLD_BACKWARD_DATA);
  EXPECT_EQ(first("--dir=BWD_WB").direction.pass, TILEFOLD_BACKWARD_WEIGHTS);
  EXPECT_TRUE(first("--dir=BWD_WB").has_bias);
  EXPECT_FALSE(first("--dir=BWD_W").has_bias);
  EXPECT_FALSE(first("--bia-dt=f32 --dir=BWD_D").has_bias);
}

TEST(Flags, TheWordsOfAProblemRepeatIt) {
  EXPECT_THAT(texts("--deconv --attr-post-ops=,relu ic1oc1iw1kw1 --reset --lrn ic2 --training"),
              ElementsAre("--training --deconv ic1oc1iw1kw1",
                          "--deconv --attr-post-ops=relu ic1oc1iw1kw1", "--lrn ic2"));
  EXPECT_TRUE(first("--training").training);
  EXPECT_FALSE(first("--training --attr-post-ops=relu").training);
}

TEST(Flags, EachDriverRefusesThoseOfAnother) {
  EXPECT_THAT(error_of("--tag=abx ic1oc1iw1kw1"), HasSubstr("conv does not take --tag"));
  EXPECT_THAT(error_of("--stag=abx --lrn ic1"), HasSubstr("lrn does not take --stag"));
  EXPECT_THAT(error_of("--alg=within ic1oc1iw1kw1"), HasSubstr("auto, direct and wino"));
  EXPECT_THAT(error_of("--lrn --alg=wino ic1"), HasSubstr("across and within"));
  EXPECT_THAT(error_of("--lrn --dir=BWD_W ic1"), HasSubstr("the directions of lrn"));
}

TEST(Flags, WeightsArePlainByDefault) {
  EXPECT_THAT(first("--wtag=any --dir=BWD_W").weights.strides, ElementsAre(36, 9, 3, 1));
  EXPECT_THAT(read("--deconv g2ic4oc6iw5kw7").problems.at(0).weights.shape, ElementsAre(4, 3, 7));
}

TEST(Flags, TagsGiveStrides) {
  for (const std::string tag : {"any", "axb", "acdb", "nhwc"}) {
    EXPECT_THAT(first("--stag=" + tag).input.strides, ElementsAre(100, 1, 20, 4)) << tag;
  }
  for (const std::string tag : {"abx", "abcd", "nchw"}) {
    EXPECT_THAT(first("--dtag=" + tag).output.strides, ElementsAre(54, 9, 3, 1)) << tag;
  }
  EXPECT_THAT(first("--stag=chwn").input.strides, ElementsAre(1, 50, 10, 2));
  EXPECT_THAT(first("--wtag=xba").weights.strides, ElementsAre(1, 6, 72, 24));
  EXPECT_THAT(read("--wtag=goiw g2ic4oc6iw5kw3").problems.at(0).weights.strides,
              ElementsAre(6, 3, 1));
  EXPECT_THAT(first("--strides=::200x1x40x8").output.strides, ElementsAre(200, 1, 40, 8));
}

TEST(Flags, BlockedTagsPadTheChannels) {
  for (const std::string tag : {"nChw8c", "aBcd8b", "aBx8b"}) {
    const Format format = read("--stag=" + tag + " ic9oc6ih5kh3").problems.at(0).input;
    EXPECT_THAT(format.strides, ElementsAre(400, 200, 40, 8)) << tag;
    EXPECT_EQ(format.offset({1, 9, 2, 3}), 400 + 200 + 80 + 24 + 1) << tag;
    EXPECT_EQ(format.bytes(), 800 * sizeof(float)) << tag;
  }
  EXPECT_EQ(first("--dtag=nChw16c").output.block, 16);
}

TEST(Flags, SetTypesScalesAndZeroPoints) {
  for (const std::string types : {"--dt=u8:s8:bf16", "--cfg=u8s8bf16"}) {
    const Problem problem = first(types +
                                  " --bia-dt=s32 --attr-scales=src:host_scalar:0.5+wei:per_oc "
                                  "--attr-zero-points=src:per_dim_1+dst:common:-3:s32");
    EXPECT_THAT((std::array{problem.input.type, problem.weights.type, problem.bias.type,
                            problem.output.type}),
                ElementsAre(TILEFOLD_U8, TILEFOLD_S8, TILEFOLD_S32, TILEFOLD_BF16));
    EXPECT_EQ(problem.scales, (Policies{Policy{0, 0.5}, Policy{1}}));
    EXPECT_EQ(problem.zero_points, (Policies{Policy{2}, {}, Policy{0, -3}}));
  }
  EXPECT_THAT(error_of("--dt=f32:f32 ic4oc4ih5kh1"), HasSubstr("three as src:wei:dst"));
}

TEST(Flags, PostOpsDefaultAsInBenchdnn) {
  const Problem problem = first("--attr-post-ops=sum+eltwise_elu+clip:-1:6+add:f32:3:abx+prelu");
  const std::vector<PostOpSpec>& ops = problem.post_ops;
  ASSERT_EQ(ops.size(), 5);
  EXPECT_EQ(ops[0].alpha, 1);
  EXPECT_EQ(ops[1].kind, TILEFOLD_POST_ELU);
  EXPECT_EQ(ops[1].alpha, 0);
  EXPECT_EQ(ops[2].alpha, -1);
  EXPECT_EQ(ops[2].beta, 6);
  EXPECT_THAT(problem.operands[3].shape, ElementsAre(2, 6, 1, 1));
  EXPECT_THAT(problem.operands[4].shape, ElementsAre(1, 1, 1, 1));
}

TEST(Flags, WhatIsLackingIsSkippedByReason) {
  for (const auto& [flags, reason] : std::map<std::string, std::string>{
           {"--dir=BWD_D --attr-post-ops=relu", "post-ops on a gradient"},
           {"--dt=u8:u8:f32", "without s8 weights"},
           {"--dt=f32:s8:f32", "not 8-bit"},
           {"--dt=u8:s8:f32 --dir=BWD_D", "gradient in integers"},
           {"--dt=u8:s8:f32 --attr-zero-points=src:common:-1", "outside its type"},
           {"--dt=u8:s8:f32 --attr-zero-points=wei:common:1", "on the weights"},
           {"--dt=u8:s8:f32 --attr-scales=src:per_oc", "not common"},
           {"--dt=u8:s8:f32 --attr-scales=dst:per_dim_0", "another axis"},
           {"--dt=u8:s8:f32 --attr-scales=wei:per_ocic", "another axis"},
           {"--dt=u8:s8:f32 --attr-scales=wei:3", "another axis"},
           {"--dt=u8:s8:f32 --attr-scales=src:mx:e8m0:1x32", "the call computes"},
           {"--attr-post-ops=add:f32:2:abx:1x0x1x1", "do not fit"},
           {"--attr-post-ops=add:f32:15:aBx8b:400x200x40x8", "blocks with strides"},
           {"--attr-rounding-mode=dst:stochastic:7+src:environment", "rounding mode"},
           {"--attr-dropout=0.5:1", "dropout"},
           {"--attr-precomputed-reductions=src:per_tensor:s32:1x32", "reductions"},
           {"--ctx-exe=4", "--threads"},
           {"--cold-cache=all --reset", "--cold-cache"},
           {"--buffer-prefix=data --reset", "data from files"},
           {"--attr-post-ops=mul:s4:per_oc", "type s4"},
           {"--attr-post-ops=sum:1:0:u8", "another size"},
           {"--attr-post-ops=ge:f32", "post-op ge"},
           {"--attr-scales=wei:per_oc", "on a float convolution"},
           {"--stag=aBx4b", "blocks other than"},
           {"--wtag=aBx8b", "blocked weights"},
           {"--stag=ncw", "do not fit"},
           {"--strides=::1x1x1x1", "do not fit"},
           {"--alg=wino", "Winograd"},
           {"--deconv --match=oh9 ic4oc4ih5oh9kh1", "longer than output padding"},
           {"--ip --match=oc9 ic4oc9 --conv", "ip driver"},
       }) {
    const Request request = read(flags + " ic4oc4ih5kh1");
    EXPECT_TRUE(request.problems.empty()) << flags;
    EXPECT_THAT(request.skipped, ElementsAre(testing::Pair(HasSubstr(reason), 1))) << flags;
  }
}

TEST(Flags, ThatAnotherOperationLacksSkipIt) {
  for (const auto& [line, reason] : std::map<std::string, std::string>{
           {"--reorder --oflag=s8s8_comp:1+zp_comp:1 2x3", "compensation"},
           {"--reorder --cross-engine=cpu2gpu 2x3", "GPU"},
           {"--reorder --attr-post-ops=sum:0.5 2x3", "post-ops on a reorder"},
           {"--reorder --attr-scales=src:per_ocic 2x3", "not along one axis"},
           {"--reorder --dt=f32:u2 2x3", "type u2"},
           {"--reorder --stag=aby 2x3", "layout aby"},
           {"--reorder --dtag=abcdegf 1x1x1x1x1x2x3", "over five axes"},
           {"--lrn --attr-post-ops=relu ic2", "post-ops on LRN"},
           {"--lrn --attr-scales=src:common:2 ic2", "zero points on LRN"},
           {"--pool --attr-zero-points=src:common:2 ic2iw2kw1", "zero points on pooling"},
       }) {
    EXPECT_THAT(read(line).skipped, ElementsAre(testing::Pair(HasSubstr(reason), 1))) << line;
  }
}

TEST(Flags, ThatLeaveAProblemAsItIsAreTaken) {
  expect_passes(
      "--reorder --allow-enum-tags-only=0 --mem-check=false --summary=no-failures --ctx-init=2 "
      "--ctx-exe=auto --runtime-dim-mask=0,63 --oflag= --cross-engine=none --attr-dropout=0 "
      "--attr-rounding-mode=dst:environment --stag=oi --dtag=io 2x3",
      2);
}

TEST(Flags, GiveAnOperandStridesAndPolicies) {
  const std::string flag = "--attr-post-ops=add:f32:14:acdb:99x1x30x8+mul:f32:2:abx:1x3x1x1";
  EXPECT_THAT(first(flag).operands[0].strides, ElementsAre(99, 1, 30, 8));
  expect_passes(flag + " ic4oc6ih5kh3", 1);
  EXPECT_THAT(first("--attr-post-ops=add:f32:per_ocic").operands[0].shape, ElementsAre(2, 6, 1, 1));
  expect_passes("--dt=u8:s8:f32 --attr-scales=wei:3 g2ic4oc4iw3kw1", 1);
}

TEST(Flags, TakeExponentsButNotDecimalCommas) {
  const Problem problem = first("--attr-post-ops=clip:-1e+06:3.4e+38+square+relu");
  ASSERT_EQ(problem.post_ops.size(), 3);
  EXPECT_EQ(problem.post_ops[0].alpha, -1e6F);
  EXPECT_EQ(problem.post_ops[0].beta, 3.4e38F);
  for (const char* line : {"--attr-post-ops=relu:0,5 ic1oc1iw1kw1",
                           "--attr-scales=src:common:0,5 ic1oc1iw1kw1", "--lrn ic1beta0,75"}) {
    EXPECT_THAT(error_of(line), HasSubstr("decimals with a point")) << line;
  }
}

TEST(Flags, TakeAsManyThreadsAsTheLibrary) {
  EXPECT_EQ(read("--threads=4096").options.threads, 4096);
  EXPECT_THAT(error_of("--threads=4097"), HasSubstr("from 1 to 4096"));
}

TEST(Flags, MatchHoldsUntilTheNextOrAReset) {
  EXPECT_THAT(texts(R"(--reorder --match=\s(2x)+3$ 2x2x3 4x3 --match=4 2x3 4x3 --reset 5)"),
              ElementsAre("--reorder 2x2x3", "--reorder 4x3", "--reorder 5"));
  EXPECT_THAT(error_of("--match=(a ic1oc1iw1kw1"), HasSubstr("missing )"));
  // An engine that backtracks would never finish this.
  EXPECT_TRUE(texts("--match=(a*)*b ic1oc1iw1kw1n" + std::string(2000, 'a')).empty());
}

TEST(Flags, MalformedOnesAreErrors) {
  for (const std::string flag : {"--nonsense",
                                 "-x",
                                 "--alg",
                                 "--alg=fast",
                                 "--dir=UP",
                                 "--dt=f33",
                                 "--dt=f32:f32:f32:f32",
                                 "--cfg=u8s9",
                                 "--attr-scales=src:common",
                                 "--attr-scales=dst:common:0",
                                 "--attr-scales=dst:common:inf",
                                 "--attr-zero-points=bia:common:1",
                                 "--attr-zero-points=src:common:0.5",
                                 "--stag=aab",
                                 "--mb=-1",
                                 "--match=(",
                                 "--threads=0",
                                 "--vs=other",
                                 "--json=1",
                                 "--attr-post-ops=rleu",
                                 "--attr-post-ops=relu:x",
                                 "--attr-post-ops=relu:1:2:3:4",
                                 "--attr-post-ops=relu+",
                                 "--attr-post-ops=add:f32:per_what",
                                 "--batch=/no/such/file"}) {
    EXPECT_THAT(error_of(flag + " ic4oc4ih5kh1"), testing::StartsWith(flag + ": "));
  }
  EXPECT_THAT(error_of("ic4oc4ih5kh1 --alg=direct"), HasSubstr("no problem follows"));
}

TEST(Flags, ScalesOfAnAbsentDepthwiseLayerAreSkipped) {
  EXPECT_EQ(read("--attr-scales=attr_post_op_dw_wei:per_oc ic1oc1iw1kw1").skipped_count(), 1);
}

TEST(Flags, TakeBenchdnnsOtherSpellingsOfAZeroPoint) {
  for (const std::string entry : {"src0:common:3", "src:common:3:s8"}) {
    EXPECT_EQ(first("--dt=u8:s8:u8 --attr-zero-points=" + entry).zero_points.input, (Policy{0, 3}));
  }
}

TEST(Tokens, CommentsContinuationsAndLineEnds) {
  EXPECT_THAT(tokenize("\xEF\xBB\xBF--a=1, \\\r\n  2,\\\r\n3 # note\r\n\n\tb#c"),
              ElementsAre(Token{"--a=1,2,3", 1}, Token{"b#c", 5}));
}

class BatchFiles : public WithFiles {};

TEST_F(BatchFiles, NestAndLeaveTheirSettings) {
  write("inner", "ic1oc1iw1kw1 --mb=5");
  EXPECT_THAT(texts(write("outer", "--mb=4 --batch=inner --batch=inner") + " ic2oc2iw1kw1"),
              ElementsAre("--mb=4 ic1oc1iw1kw1", "--mb=5 ic1oc1iw1kw1", "--mb=5 ic2oc2iw1kw1"));
}

TEST_F(BatchFiles, SuitesSelectTheDriverInTheirNameUnlessOneIsGiven) {
  const std::string suite = write("test_deconv_ci", "ic1oc1iw1kw1");
  EXPECT_THAT(texts(suite), ElementsAre("--deconv ic1oc1iw1kw1"));
  EXPECT_THAT(texts("--conv " + suite), ElementsAre("ic1oc1iw1kw1"));
  EXPECT_THAT(texts(write("no_pool", "ic1oc1iw1kw1")), ElementsAre("ic1oc1iw1kw1"));
}

TEST_F(BatchFiles, ErrorsGiveFileLineAndCause) {
  write("inner", "# note\nic1oc1iw1kw1\nic1iw1kw1\n");
  EXPECT_THAT(error_of(write("outer", "--batch=inner")),
              testing::EndsWith("inner:3: ic1iw1kw1: oc is missing"));
  EXPECT_THAT(error_of("--batch=" + testing::TempDir()), HasSubstr("cannot read"));
}

TEST_F(BatchFiles, CyclesAndEndlessNestingAreRefused) {
  write("b", "--batch=a");
  EXPECT_THAT(error_of(write("a", "--batch=b")), HasSubstr("b:1: --batch=a: the file includes"));

  std::string outermost = write("0", "ic1oc1iw1kw1");
  for (size_t depth = 1; depth < kMaxBatchDepth; ++depth) {
    outermost = write(std::to_string(depth), outermost);
  }
  EXPECT_EQ(read(outermost).problems.size(), 1);
  EXPECT_THAT(error_of(write("deeper", outermost)), HasSubstr("nest more than"));
}

TEST_F(BatchFiles, AsPeopleSaveThemGiveTheSameProblems) {
  const auto summary = [&](const std::string& text) {
    std::string all;
    for (const Problem& problem : read(write("saved", text)).problems) {
      all += testing::PrintToString(std::tuple(problem.name, problem.repeats, problem.input.strides,
                                               problem.input.type, problem.direction.pass,
                                               problem.post_ops.size()));
    }
    return all;
  };
  const std::string clean =
      "# note\n--dir=FWD_I --dt=bf16 "
      "--stag=nChw8c,\\\naxb\n--attr-post-ops=sum+relu\nmb1ic9oc9ih4kh3n\"1:2*3\"\n";
  const std::string wanted = summary(clean);
  ASSERT_THAT(wanted, testing::ContainsRegex("1:2.3\", 3.*1:2.3\", 3"));
  for (const std::string& saved : as_people_save(clean)) EXPECT_EQ(summary(saved), wanted) << saved;
  for (const char* name :
       {"\u201C1:2*3\u201D", "\u201E1:2*3\u201C", "\u20181:2*3\u2019", "'1:2*3'", "1:2*3"}) {
    EXPECT_EQ(summary(replaced(clean, "\"1:2*3\"", name)), wanted) << name;
  }
  EXPECT_THAT(error_of(write("dash", replaced(clean, "--attr", "\u2013attr"))),
              HasSubstr("dash:4: "));
  EXPECT_THAT(error_of(write("wide", utf16("\r\n\r\nic1", true))), HasSubstr("wide:3: "));
}

TEST_F(BatchFiles, ThatAreNotUnicodeAreRefusedAtTheLine) {
  const std::string good = "ic1oc1iw1kw1\n";
  for (const std::string& bad : {std::string("# caf\xE9\n"), std::string("ic1oc1iw1kw1n\x93x\x94"),
                                 std::string(1, '\0') + good, utf16(good, true)}) {
    EXPECT_THAT(error_of(write("bad", good + bad)), HasSubstr("line 2 is not text in UTF-8"));
  }
}

TEST_F(BatchFiles, MayBeTinyOrJoined) {
  EXPECT_THAT(texts("--reorder " + write("tiny", "2")), ElementsAre("--reorder 2"));
  EXPECT_THAT(texts("--reorder " + write("joined", "\uFEFF2\n\uFEFF3\n")),
              ElementsAre("--reorder 2", "--reorder 3"));
}

TEST_F(BatchFiles, KeepNamesOutsideAscii) {
  const std::string wide =
      utf16("ic1oc1iw1kw1n", true) + std::string("\xD4\0\x42\x30\x3D\xD8\0\xDE", 8);
  EXPECT_EQ(read(write("wide", wide)).problems.at(0).name, "\u00D4\u3042\U0001F600");
  EXPECT_EQ(read(write("plain", "ic1oc1iw1kw1n\u00D4")).problems.at(0).name, "\u00D4");
}

TEST_F(BatchFiles, ThatWouldNeverEndAreRefused) {
  std::string doubling = write("0", "");
  for (int depth = 1; depth < 30; ++depth)
    doubling = write(std::to_string(depth), join({doubling, doubling}));
  EXPECT_THAT(error_of(doubling), HasSubstr("are read over"));
  const std::string many = std::string(100, ',');
  EXPECT_THAT(error_of("--mb=" + many + " --dt=" + many + " --dir=" + many + " ic1oc1iw1kw1"),
              HasSubstr("combinations"));
  EXPECT_THAT(error_of(std::string(kMaxWordBytes + 1, '1')), HasSubstr("a word is at most"));
}

TEST_F(BatchFiles, TooManyProblemsAreRefusedBeforeAnyIsMade) {
  // Making the first would be an error of its own.
  std::string text = "--mb=" + std::string(999, ',') + " --dt=" + std::string(99, ',') + " ic1";
  for (size_t i = 1; i < kMaxProblems / kMaxVariants; ++i) text += " ic1oc1iw1kw1";
  EXPECT_THAT(error_of(write("most", text)), HasSubstr("most:1: ic1: "));
  EXPECT_THAT(error_of(write("more", text + "\n--reset ic2oc2iw1kw1")),
              testing::EndsWith("more:2: ic2oc2iw1kw1: there are over 2000000 problems"));
}

TEST_F(BatchFiles, AListStatesTheSameProblems) {
  const std::string line =
      "--pool --dt=u8 ic1iw3kw2n\"a*2\" --reset --conv --mb=1,3 ic1oc2iw3kw1 --deconv ic1oc1iw1kw1";
  const std::string listed = run("list " + line).results;
  EXPECT_THAT(listed, HasSubstr("--reset --conv --mb=3 ic1oc2iw3kw1 # 36 operations, 116 bytes\n"));
  EXPECT_EQ(texts(write("list", listed)), texts(line));
}

TEST_F(BatchFiles, AListKeepsANameInOneWord) {
  const std::vector<std::string> line = {"list", "ic1oc1iw1kw1na --mb=9\nic2oc2iw1kw1n\\"};
  const Outcome listed = capture([&](Console& console) { return run_command(line, console); });
  EXPECT_THAT(texts(write("list", listed.results)),
              ElementsAre(R"(ic1oc1iw1kw1na\x20--mb=9\nic2oc2iw1kw1n\x5c)"));
}

}  // namespace
}  // namespace tilefold::cli
