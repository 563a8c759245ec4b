#include <nlohmann/json.hpp>

#include "tests/cli/support.hpp"

namespace tilefold::cli {
namespace {

class Logs : public WithFiles {
 protected:
  std::string flag_for(const std::string& text) const { return write("log", text, "--from-log="); }

  // A line for each problem and each reason to skip.
  std::string summary(const std::string& text) const {
    const Request request = read(flag_for(text));
    std::ostringstream lines;
    for (const Problem& problem : request.problems) {
      lines << problem.repeats << " x " << problem.logged_ms.value() << ": " << problem.text()
            << "\n";
    }
    return lines.str() + request.skipped_lines();
  }

  // What the command logs of its own calls.
  std::string own_log(const std::string& arguments) const {
    const std::string path = write("own", "", "");
    const std::string line = "TILEFOLD_VERBOSE=1 " + shell_word(TILEFOLD_COMMAND) + " check " +
                             arguments + " >/dev/null 2>" + shell_word(path);
    EXPECT_EQ(std::system(line.c_str()), 0);
    return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  }
};

std::string conv_line(const std::string& ms) {
  return "onednn_verbose,v1,primitive,exec,cpu,convolution,brg_conv_fwd:avx2,forward_inference,"
         "src:f32::blocked:acdb::f0 wei:f32:a:blocked:Acdb16a::f0 bia:undef::undef::: "
         "dst:f32:a:blocked:aBcd4b::f0,attr-scratchpad:user attr-post-ops:sum+eltwise_relu:0.5,"
         "alg:convolution_direct,mb1_ic16oc16_ih8oh4kh3sh2dh0ph1_iw8ow4kw3sw2dw0pw1," +
         ms + "\n";
}

std::string mixed_log() {
  return "loading, please wait\nonednn_verbose,v1,info,cpu,runtime:OpenMP,nthr:1\n"
         "onednn_verbose,v1,primitive,info,template:operation,engine,primitive,implementation,"
         "prop_kind,memory_descriptors,attributes,auxiliary,problem_desc,exec_time\n"
         "onednn_verbose,v1,graph,info,template:operation,engine,partition_id,exec_time\n" +
         replaced(conv_line("99"), "exec", "create:cache_miss") + conv_line("900") + "step 1, " +
         conv_line("100") + conv_line("50") +
         "onednn_verbose,v1,primitive,exec,cpu,matmul,gemm,undef,src:f32::blocked:ab::f0,,,"
         "1x8:8x8,200\n";
}

TEST_F(Logs, MergeEqualProblemsAndTellWhatCannotBeRun) {
  EXPECT_EQ(
      summary(mixed_log()),
      "3 x 100: --conv --dir=FWD_I --dt=f32:f32:f32 --stag=acdb --dtag=any "
      "--attr-post-ops=sum+eltwise_relu:0.5 mb1_ic16oc16_ih8oh4kh3sh2dh0ph1_iw8ow4kw3sw2dw0pw1\n"
      "  1 skipped, 200.00 ms in the log: matmul\n");
}

TEST_F(Logs, GiveTheTypeBeforeAFusedDepthwiseLayerAndAfterIt) {
  std::string line =
      replaced(conv_line("1"), "dst:f32", "src_fused:bf16::blocked:acdb::f0 dst:f32");
  line = replaced(replaced(line, "sum+", "dw:k3s2p1+"), "3sh2dh0ph1", "1sh2dh0ph0");
  const Problem problem = read(flag_for(replaced(line, "3sw2dw0pw1", "1sw2dw0pw0"))).problems.at(0);
  EXPECT_EQ(problem.layers.at(0).output.type, TILEFOLD_BF16);
  EXPECT_EQ(problem.output.type, TILEFOLD_F32);
}

TEST_F(Logs, AsPeopleSaveThemGiveTheSame) {
  const std::string wanted = summary(mixed_log());
  for (const std::string& saved : as_people_save(mixed_log())) EXPECT_EQ(summary(saved), wanted);
  EXPECT_THAT(error_of(flag_for("started\n" + utf16(mixed_log(), true))),
              HasSubstr("line 2 is not text in UTF-8 or UTF-16, or mixes the two"));
}

TEST_F(Logs, OfOlderVersionsAndWithTimestampsAreRead) {
  const std::string log =
      "dnnl_verbose,exec,cpu,deconvolution,jit,backward_weights,src_bf16::blocked:aBcd16b:f0 "
      "wei_f32:p:blocked:ABcd8b8a:f0 bia_bf16::blocked:a:f0 dst_bf16::blocked:abcd:f0,,"
      "alg:deconvolution_direct,mb2_ic4oc4_ih4oh6kh3sh1dh0ph0_iw4ow6kw3sw1dw0pw0,1\n"
      "onednn_verbose,1693533460193.3,exec,cpu,convolution,jit,forward_training,"
      "src_u8::blocked:acb:f0 wei_s8::blocked:abc:f8:zpm1 bia_f32::blocked:a:f0 "
      "dst_u8::blocked:acb:f0,attr-oscale:2 attr-zero-points:src:0:* ,alg:convolution_direct,"
      "mb1_ic4oc4_iw4ow4kw1sw1dw0pw0,2\n"
      "onednn_verbose,primitive,exec,cpu,lrn,ref,backward_data,data_f32::blocked:abc::f0 "
      "diff_f32::blocked:abc::f0,,alg:lrn_within_channel,mb2ic4iw5ls3beta0.75,3\n"
      "onednn_verbose,v1,17.5,primitive,exec,cpu,pooling,jit,forward_training,"
      "src:f32::blocked:acb::f0 dst:f32::blocked:acb::f0 ws:u8::blocked:acb::f0,,alg:pooling_max,"
      "mb2ic4_iw4ow2kw2sw2dw0pw0,4\n"
      "onednn_verbose,v1,primitive,exec,cpu,reorder,jit,undef,src:f32::blocked:ab::f0 "
      "dst:s8::blocked:ba::f0,attr-scales:src0:0:f32+dst:2:f32,,3x4,5\n"
      "onednn_verbose,v1,primitive,exec,cpu,softmax,jit:avx2,forward_inference,"
      "src:f32::blocked:ab::f0 dst:f32::blocked:ab::f0,,alg:softmax_accurate axis:0,5x10,6\n";
  EXPECT_EQ(summary(log),
            "1 x 1: --deconv --dir=BWD_WB --dt=bf16:f32:bf16 --bia-dt=bf16 --stag=abcd16b "
            "--dtag=abcd mb2_ic4oc4_ih4oh6kh3sh1dh0ph0_iw4ow6kw3sw1dw0pw0\n"
            "1 x 2: --conv --dir=FWD_B --dt=u8:s8:u8 --stag=acb --dtag=acb --attr-scales=wei:1 "
            "--attr-zero-points=src:common:1 mb1_ic4oc4_iw4ow4kw1sw1dw0pw0\n"
            "1 x 3: --lrn --dir=BWD_D --dt=f32 --alg=within --tag=abc mb2ic4iw5ls3beta0.75\n"
            "1 x 4: --pool --dir=FWD_D --dt=f32:f32 --alg=pooling_max --tag=acb "
            "mb2ic4_iw4ow2kw2sw2dw0pw0\n"
            "1 x 5: --reorder --sdt=f32 --ddt=s8 --stag=ab --dtag=ba "
            "--attr-scales=src:common:0.5+dst:2 3x4\n"
            "1 x 6: --softmax --dir=FWD_I --sdt=f32 --ddt=f32 --alg=softmax_accurate --axis=0 "
            "--stag=ab --dtag=ab 5x10\n");
  expect_passes(flag_for(log), 6);
}

std::string line_of(const std::string& primitive, const std::string& attributes,
                    const std::string& rest) {
  return "onednn_verbose,v1,primitive,exec,cpu," + primitive +
         ",jit,forward_inference,src:f32::blocked:acb::f0 wei:f32::blocked:abc::f0 "
         "dst:f32::blocked:acb::f0," +
         attributes + "," + rest + "\n";
}

std::string conv_with(const std::string& attributes) {
  return line_of("convolution", attributes, "alg:convolution_direct,mb1_ic4oc4_iw4kw1,1");
}

TEST_F(Logs, WithDecimalCommasGiveTheSame) {
  for (const std::string& line :
       {conv_line("0.75"), conv_line("12.5"), conv_line("2"), conv_line("1.5e-05"),
        replaced(conv_line("3.25"), "v1,", "v1,1693533460193.3,"),
        conv_with("attr-post-ops:sum:0.25+eltwise_clip:-1.5:3.4e+38"),
        line_of("lrn", "", "alg:lrn_across_channels,mb2ic4iw5ls3beta0.75,3"),
        line_of("lrn", "", "alg:lrn_across_channels,mb2ic4iw5ls3beta1.5,3.5"),
        line_of("lrn", "", "alg:lrn_across_channels,mb2ic4iw5ls3beta1,0.25"),
        replaced(line_of("reorder", "", ",16,2.5"), "acb", "a"),
        line_of("eltwise", "", "alg:eltwise_elu alpha:0.5 beta:0,2x3x4,7.5"),
        std::string("onednn_verbose,v1,graph,exec,cpu,100,conv,a;b,,,fpm:strict,dnnl,7.5\n"),
        std::string("tilefold_verbose: --threads=1 --conv ic1oc1iw1kw1 # 0.5 ms\n")}) {
    const std::string wanted = summary(line);
    EXPECT_THAT(wanted, testing::Not(HasSubstr("not understood")));
    EXPECT_EQ(summary(replaced(line, ".", ",")), wanted);
  }
  EXPECT_THAT(summary(conv_line("0,75")), testing::StartsWith("1 x 0.75: "));
  EXPECT_THAT(summary(line_of("lrn", "", "alg:lrn_across_channels,mb2ic4ls3beta1,5,3")),
              HasSubstr("may be beta's or the time's"));
  EXPECT_THAT(summary(replaced(conv_line("0.5"), "ic16", "ic1,024")), HasSubstr("has 11 fields"));
}

TEST_F(Logs, HaveEachAttributeHonouredOrTheirCallSkipped) {
  for (const auto& [attributes, wanted] : std::map<std::string, std::string>{
           {"attr-fpmath:bf16 attr-deterministic:1", "--dtag=acb mb1"},
           {"attr-novel:1",
            "skipped, 1.00 ms in the log: convolution with the attribute attr-novel"},
           {"attr-dropout", "the attribute attr-dropout"},
           {"attr-rounding-mode:dst:stochastic", "conv with a rounding mode"},
           {"attr-scales:wei:3:f32:32x1", "in groups"},
           {"attr-post-ops:binary_add:f32:6:acb:64x1x8", "=binary_add:f32:6:acb:64x1x8 mb1"},
           {"attr-post-ops:eltwise_hardswish", "=eltwise_hardswish:0.166666667:0.5 mb1"},
           {"attr-post-ops:eltwise_bounded_relu:6:0:2", "=eltwise_clip:0:6+eltwise_linear:2 mb1"},
           {"scratchpad_mode:user;post_ops:'sum;eltwise_tanh;';", "=sum+eltwise_tanh mb1"},
           {"novel:1;", "the attribute attr-novel"},
       }) {
    EXPECT_THAT(summary(conv_with(attributes)), HasSubstr(wanted)) << attributes;
  }
  const std::string int8 =
      replaced(conv_with("oscale:2;zero_points:'src:0:3_dst:2';"), "f32", "s8");
  EXPECT_THAT(summary(int8),
              HasSubstr("--attr-scales=wei:1 --attr-zero-points=src:common:1+dst:2 mb1"));
  EXPECT_THAT(summary(line_of("reorder", "attr-post-ops:sum", ",2x3x4,1")),
              HasSubstr("post-ops on a reorder"));
}

TEST_F(Logs, HaveTheirTensorsStridesHonouredOrTheirCallSkipped) {
  const auto strided = [](const std::string& line, const std::string& tag = "acb") {
    return replaced(line, "dst:f32::blocked:acb::f0", "dst:f32::blocked:" + tag + ":64x1x8:f0");
  };
  EXPECT_THAT(read(flag_for(strided(conv_with("")))).problems.at(0).output.strides,
              ElementsAre(64, 1, 8));
  EXPECT_THAT(summary(strided(conv_with(""), "aBc8b")), HasSubstr("both blocks and strides"));
  EXPECT_THAT(summary(strided(line_of("pooling", "", "alg:pooling_max,ic4iw4kw1,1"))),
              HasSubstr("pooling with strides"));
  EXPECT_THAT(summary(replaced(line_of("reorder", "", ",2x3x4,1"), "f0,", "f8:zpm1,")),
              HasSubstr("compensation"));
}

TEST_F(Logs, CountTheTimeOfPlainGemms) {
  for (const char* rest : {",48x32:32x32,7.5", "48x32:32x32,7.5", "48x32:32x32,7,5"}) {
    for (const char* attributes : {"", "lda:40 attr-post-ops:sum:1"}) {
      EXPECT_EQ(summary(line_of("gemm_api", attributes, rest)),
                "  1 skipped, 7.50 ms in the log: gemm_api\n");
    }
  }
}

TEST_F(Logs, AreListedWithOneDriverEach) {
  EXPECT_THAT(run("list " + flag_for(conv_line("1"))).results,
              testing::StartsWith("--reset --conv --dir=FWD_I "));
}

TEST_F(Logs, AndNamesSendNoControlCharacterToTheTerminal) {
  const std::string text = "a\x1b[2J\a\x7f\xc2\x9b\x9b\u00e9";
  const std::string shown = R"(a\x1b[2j\x07\x7f\x9b\x9b)"
                            "\u00e9";
  const std::string problem = "ic1oc1iw1kw1n" + text;
  // A log with a stray byte is refused, so this one has the character in its place.
  const std::string valid = replaced(text, "\x9b\x9b", "\x9b\xc2\x9b");
  const std::string log = flag_for(conv_line("1") + line_of(valid, "", ",2x3,1"));
  for (const std::string& line :
       {"list " + problem, "explain " + problem, "bench --fix-times-per-prb=1 " + problem,
        "check " + problem, "check " + log, "list " + log, "list --batch=" + text,
        "list --dt=" + text, "list " + write(text, "ic1"), text}) {
    const Outcome outcome = run(line, true);
    const std::string all = replaced(outcome.results + outcome.notes, "\r\033[K", "");
    EXPECT_THAT(lower_case(all), HasSubstr(shown));
    EXPECT_EQ(all.find_first_of("\x1b\a\x7f\x9b"), std::string::npos) << printable(line);
  }
  EXPECT_THAT(run("explain ic1oc1iw1kw1na\nb\rc").results, HasSubstr(R"(na\nb\rc)"));
  EXPECT_THAT(verdict("ic1oc1iw1kw1na\nb", [](const Data& data) { ++floats_of(data.output)[0]; }),
              HasSubstr(R"('ic1oc1iw1kw1na\nb')"));
}

TEST_F(Logs, TellOfDamageWithItsPlace) {
  EXPECT_THAT(summary(conv_line("1") + conv_line("1").substr(0, 90)),
              HasSubstr("log:2: it is cut short"));
  EXPECT_THAT(summary(replaced(conv_line("1"), "ic16", "")), HasSubstr("log:1: ic is missing"));
  EXPECT_THAT(summary("tilefold_verbose: --threads=1 --conv --batch=x ic1oc1iw1kw1 # 1 ms"),
              HasSubstr("log:1: '--batch=x' is not"));
  EXPECT_THAT(error_of(flag_for("hello\n")), HasSubstr("it has no calls"));
  EXPECT_THAT(error_of("--mb=4 " + flag_for(mixed_log())), HasSubstr("--mb=4 comes before it"));
}

TEST_F(Logs, GiveBenchTheTimeToSave) {
  const Outcome outcome = run("bench --fix-times-per-prb=1 " + flag_for(mixed_log()));
  EXPECT_THAT(outcome.results,
              HasSubstr("took 500.00 ms. Tilefold runs 3 of them, which took 300.00 ms"));
  EXPECT_THAT(outcome.notes, HasSubstr("matmul"));
  const Outcome json = run("bench --fix-times-per-prb=1 --json " + flag_for(mixed_log()));
  EXPECT_EQ(nlohmann::json::parse(json.results)["logged_ms"], 100);
}

TEST_F(Logs, OfOurOwnStateTheCallsThatWereMade) {
  for (const char* line :
       {"--dt=bf16:bf16:f32 --bia-dt=f16 --alg=direct --stag=abx --dtag=aBx8b "
        "--attr-post-ops=sum:2+clip:-1:1e20+prelu:2+min:s8:13 g2mb3ic4oc20ih7iw6kh3kw2sh2dw1ph1pw0",
        "--dt=u8:s8:s8 --strides=400x1x40:: --attr-scales=src:common:0.25+wei:per_oc "
        "--attr-zero-points=src:per_oc+dst:common:-3 --attr-post-ops=sum:1:2:u8 ic4oc4iw5kw3",
        "--deconv --dir=BWD_WB --wtag=axb ic4oc6id3od6kd3sd2pd1",
        "--training --alg=wino ic8oc8ih6kh3",
        "--pool --dir=BWD_D --alg=avg_p --tag=axb ic4ih8oh4kh3sh2ph0",
        "--lrn --alg=within --dt=f16 ic4ih5iw6ls3alpha0.5beta2k3",
        "--softmax --sdt=bf16 --stag=axb --dtag=abx --axis=2 2x3x4",
        "--reorder --ddt=u8 --dtag=bac --attr-scales=dst:4 2x3x4"}) {
    const std::string log = own_log(line);
    SCOPED_TRACE(log);
    const Problem made = read(line).problems.at(0);
    const Problem logged = read(flag_for(log)).problems.at(0);
    const auto essence = [](const Problem& p) {
      std::string text = testing::PrintToString(
          std::tuple(p.direction.pass, p.algorithm, p.training, p.has_bias, p.axis, p.lrn.within,
                     p.lrn.size, p.lrn.alpha, p.lrn.beta, p.lrn.k));
      for (const Format& f : {p.input, p.output, p.bias, p.training ? p.weights : Format{}}) {
        text += testing::PrintToString(std::tuple(f.shape, f.strides, f.type, f.block));
      }
      for (size_t i = 0; i < p.post_ops.size(); ++i) {
        const PostOpSpec& op = p.post_ops[i];
        text += testing::PrintToString(
            std::tuple(op.kind, op.alpha, op.beta, op.zero_point, op.type, p.operands[i].shape));
      }
      return text;
    };
    EXPECT_EQ(essence(logged), essence(made));
    EXPECT_TRUE(logged.shape == made.shape && logged.scales == made.scales &&
                logged.zero_points == made.zero_points);
  }
}

TEST(Json, KeepsANameAsText) {
  const std::string name = "a\"},\\<b>&\x01\x7f\xc2\x9b\u00e9";
  const Outcome outcome = run("bench --fix-times-per-prb=1 --json ic1oc1iw1kw1n" + name + "\xFF");
  EXPECT_EQ(nlohmann::json::parse(outcome.results)["name"], name + "\uFFFD");
}

}  // namespace
}  // namespace tilefold::cli
