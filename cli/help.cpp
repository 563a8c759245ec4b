#include "cli/help.hpp"

namespace tilefold::cli {
namespace {

constexpr const char* kOverview =
    R"(Checks, times and explains Tilefold's operations.

Usage:
  tilefold check   [FLAGS] PROBLEM... | --batch=FILE   compare with a float64 reference
  tilefold bench   [FLAGS] PROBLEM... | --batch=FILE   time, alone or beside oneDNN
  tilefold explain [FLAGS] PROBLEM... | --batch=FILE   show the plan and why it won
  tilefold list    [FLAGS] PROBLEM... | --batch=FILE   show each problem that they stand for
  tilefold info                                        show the CPU as the library sees it
  tilefold COMMAND --help
  tilefold --version

Examples:
  tilefold check --alg=direct,wino mb1ic64oc64ih56kh3ph1
  tilefold bench --vs=onednn --batch=bench/suites/vgg16
  tilefold check --pool --dt=u8 --tag=axb ic64ih112kh3sh2ph1
  tilefold explain mb1ic256oc256ih14kh3ph1
  TILEFOLD_ISA=avx2 tilefold info
)";

constexpr const char* kCheck = R"(Usage: tilefold check [FLAGS] PROBLEM... | --batch=FILE

Compares results with a float64 reference: direct convolution exactly (int8 on full-range data),
Winograd within 2e-5 relative L2, LRN and norms within 2e-6, softmax within 1e-5, sums and matmul
within 1e-6 of their terms' sizes, and the rest to their rounding. A failure prints a command that
repeats it, and makes the exit status 1. A problem that needs what Tilefold lacks is skipped, and
the summary counts those by reason; skipping all is a failure.

  --threads=N             default: all that the process may use

Examples:
  tilefold check --batch=tests/hard-cases
  tilefold check --stag=abx,axb --attr-post-ops=sum+relu g4ic20oc20ih9kh3ph1
  tilefold check --deconv --dir=FWD_B,BWD_D,BWD_WB ic16oc8ih7oh14kh3sh2ph1
  tilefold check --dt=u8:s8:u8 --attr-scales=wei:per_oc --dtag=nChw16c ic20oc20ih9kh3ph1
  tilefold check --pool --alg=max,avg_np --dir=FWD_D,BWD_D ic20ih9kh3sh2ph1
  tilefold check --reorder --sdt=f32 --ddt=bf16,s8 --dtag=axb 2x20x9x9
  tilefold check --gnorm --flags=CH --dt=f32,bf16 --tag=axb g4ic20ih9eps1e-5
  tilefold check --binary --alg=mul --attr-post-ops=add:f32:per_oc+swish:1 2x20x9x9:2x20x1x1
)";

constexpr const char* kBench = R"(Usage: tilefold bench [FLAGS] PROBLEM... | --batch=FILE

Prints each problem's median time, and a total in which a name that ends in *N counts N times.
A gradient's time includes packing its weights. All but convolution and matmul is also timed against
a memcpy. With --from-log=FILE, it tells how much of the logged time Tilefold would save.

  --threads=N             default 1, or as many as a log was made with
  --vs=onednn             time oneDNN too; the ratio is its time over ours
  --vs=f32                or the same problem in f32, without scales and zero points
  --in-sequence           run the problems one after another, as a network does
  --zeros=SHARE           so much of a convolution's input is 0, as after a ReLU; default 0
  --json                  a JSON object on a line for each problem
  --max-ms-per-prb=MS     time for each problem and side; default 300
  --fix-times-per-prb=N   exactly N timed runs instead

Examples:
  tilefold bench --alg=direct,wino mb1ic128oc128ih56kh3ph1
  tilefold bench --threads=2 --in-sequence --vs=onednn --batch=bench/suites/resnet50
  tilefold bench --dir=BWD_D,BWD_W --mb=2 --vs=onednn --batch=bench/suites/vgg16
  tilefold bench --dt=bf16 --vs=f32 --batch=bench/suites/resnet50
  tilefold bench --pool --dir=FWD_I --tag=axb --vs=onednn mb1ic64ih112kh3sh2ph1
  tilefold bench --lrn --dir=FWD_I,BWD_D --tag=axb mb8ic96ih55ls5
)";

constexpr const char* kExplain = R"(Usage: tilefold explain [FLAGS] PROBLEM... | --batch=FILE

Prints the plan, its memory, why it won, and the estimates for its rivals. Runs nothing.

  --threads=N             the threads that scratch is sized for; default 1

Examples:
  tilefold explain mb1ic512oc512ih7kh3ph1
  TILEFOLD_ISA=avx2 tilefold explain --stag=abx --dtag=abx mb1ic3oc64ih224kh7sh2ph3
)";

constexpr const char* kList = R"(Usage: tilefold list [FLAGS] PROBLEM... | --batch=FILE

Prints a batch file with a line for each problem, and in a comment its size. Runs nothing.

Examples:
  tilefold list --dir=FWD_B,BWD_D --match=kh3 --batch=bench/suites/resnet50
  tilefold list --from-log=run.log >suite
)";

constexpr const char* kInfo = R"(Usage: tilefold info

Prints the CPU, the instruction set in use, the cache sizes and the default thread count.
TILEFOLD_ISA caps the instruction set: amx, avx512_bf16, avx512_vnni, avx512, avx2_vnni or avx2;
on Arm neon_bf16, neon_i8mm, neon_dot or neon; or interpreter.

Examples:
  tilefold info
  TILEFOLD_ISA=avx2 tilefold info
)";

constexpr const char* kProblems = R"(
A PROBLEM is a benchdnn descriptor, such as mb1ic3oc64ih224kh7sh2ph3n"conv1":
  mb batch (default 2), g groups, ic and oc channels, n a name (last), and for each of the axes
  d, h and w: i input, o output, k kernel, s stride, p padding, d dilation (0 is dense).
  With only h keys the image is square; with only w keys it is 1-D.
  pool has the same but for g and oc. reorder and softmax have a shape, such as 2x16x3x3.
  lrn has mb, ic, id, ih, iw, and ls (the window, default 5), alpha, beta and k.

These flags hold for the problems after them. Commas give alternatives, and all are run.
  --conv --deconv           convolution (the default) or transposed convolution
  --pool --lrn --reorder    pooling, LRN, or a copy between layouts and types
  --softmax --axis=N        softmax along an axis (default 1); types and layouts as for reorder
  --dir=FWD_B|FWD_D|FWD_I   forward; FWD_B, a convolution's default, has a bias
  --dir=BWD_D|BWD_W|BWD_WB  the gradient of the data, of the weights, or of weights and bias
  --dir=BWD_DW              for gnorm: the gradients of the data, the scale and the shift
  --alg=auto|direct|wino    for pool: max|avg_np|avg_p; for lrn: across|within
  --dt=TYPE|SRC:WEI:DST     f32, bf16, f16, s8, u8, s32; for pool SRC:DST; for reorder --sdt= --ddt=
  --bia-dt=TYPE             a bias of that type
  --stag= --wtag= --dtag=   layouts: any, axb (channels-last), abx, nchw, acdb, nChw8c, aBx16b...;
                            for pool and lrn, --tag=
  --strides=SRC:WEI:DST     any strides, each empty or like 3200x1x160x16; for reorder SRC:DST
  --attr-scales=S+S...      such as src:common:0.25+wei:per_oc+dst:common:2
  --attr-zero-points=Z+Z    such as src:per_oc+dst:common:128
  --attr-post-ops=OP+OP...  such as sum+relu, clip:0:6 or add:f32:per_oc
  --mb=N                    replace the batch size
  --match=REGEX             only the problems that match
  --batch=FILE              read flags and problems from a file
  --from-log=FILE           the calls in a log of ONEDNN_VERBOSE=1 or TILEFOLD_VERBOSE=1
  --reset                   back to the defaults

These run as nodes of a network. Each takes --dt and --attr-post-ops, and layouts by --tag (norms,
eltwise and resampling) or by --stag and --dtag. An example of a problem comes last.
  --bnorm --flags=GCHRA     batch norm: G (required) given statistics, C scale, H shift, R relu,
                            A add and relu; mb2ic16ih9eps1e-5
  --gnorm --flags=CH        group norm, or instance norm if g is ic; g4mb2ic16ih9eps1e-5
  --lnorm --flags=CHM --axes=1x2 --eps=E   layer norm, or with M RMS norm; 2x9x16
  --reduction --alg=sum|mean               2x16x9x9:2x16x1x1
  --eltwise --alg=NAME --alpha= --beta=    any post-op without an operand; 2x16x9x9
  --binary --alg=add|sub|mul|div|min|max|prelu   2x16x9x9:1x16x1x1
  --matmul --wtag= --bia-dt= --bia_mask=   4x9x16:4x16x5
  --resampling --alg=nearest|linear|nearest_ceil|nearest_half_down|nearest_half_up
      --coordinates=pytorch|half_pixel|align_corners|...   ic16ih9oh18, or by a scale ic16ih9sh1.5
  --concat --axis=N                        2x16x9:2x3x9:2x8x9
  --slice --axis=N --range=START:STOP:STEP 2x16x9
  --pad --alg=zero|reflect|replicate --padding=1x2:0x3   before:after on the last axes; 2x16x9x9
  --pixel-shuffle --alg=crd|dcr --factor=N 2x16x9x9
  --reshape                                2x16x9:2x4x36
  --transpose --axes=0x2x1                 2x16x9

With --training, forward float convolutions without post-ops take their weights with each call.
)";

}  // namespace

std::string help(std::string_view command) {
  if (command == "info") return kInfo;
  if (command == "check") return std::string(kCheck) + kProblems;
  if (command == "bench") return std::string(kBench) + kProblems;
  if (command == "explain") return std::string(kExplain) + kProblems;
  if (command == "list") return std::string(kList) + kProblems;
  return std::string(kOverview) + kProblems;
}

}  // namespace tilefold::cli
