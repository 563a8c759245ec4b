// When the system refuses memory or a thread, at most one call fails. Nothing leaks or is damaged.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "tests/api/fixture.hpp"
#include "tests/host/ledger.hpp"
#include "tests/host/workloads.hpp"

namespace tilefold {
namespace {

// What a child process tells its parent.
struct Ending {
  int64_t requests = 0;
  int64_t blocks_held = 0;
  bool failed = false;
  bool wrote_in_failing = false;
  bool wrong = false;
  double digest = 0;  // Of the right results.
};

Ending attempt(const Trial& trial, Requests& requests, int64_t first, int64_t last) {
  Ending ending;
  {
    const std::vector<float> unwritten = trial.take_results();
    Workload::Run layer;
    const int64_t start = requests.made;
    requests.last_refused = start + last;
    requests.first_refused = start + first;
    try {
      layer = trial.make_layer();
      layer(trial.tensors(), {});
    } catch (const std::bad_alloc&) {  // From the C++ header, which allocates too.
      ending.failed = true;
    } catch (const Error& error) {
      ending.failed = true;
      ending.wrong = error.status() != TILEFOLD_OUT_OF_MEMORY &&
                     std::strstr(error.what(), "executable") == nullptr;
    }
    requests.first_refused = INT64_MAX;
    ending.requests = requests.made - start;

    const std::vector<float> results = trial.take_results();
    const std::vector<float> again = layer ? trial.run(layer) : trial.run();
    ending.wrote_in_failing = ending.failed && results != unwritten;
    ending.wrong = ending.wrong || (!ending.failed && results != again);
    for (const float value : again) ending.digest += double{value} * value;
  }
  set_cache_limit(0);
  ending.blocks_held = ledger.blocks;
  return ending;
}

// Makes the attempt in a child process, so that it is the first to start threads and take scratch.
std::optional<Ending> attempt_afresh(const Trial& trial, Requests& requests, int64_t first,
                                     int64_t last) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return std::nullopt;
  const int64_t held = ledger.blocks;
  const pid_t child = fork();
  Ending ending;
  if (child == 0) {
    alarm(100);
    set_num_threads(3);
    ending = attempt(trial, requests, first, last);
    ending.blocks_held -= held;
    _exit(write(ends[1], &ending, sizeof ending) > 0 ? 0 : 1);
  }
  close(ends[1]);
  const bool lived = read(ends[0], &ending, sizeof ending) > 0;
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return lived ? std::optional(ending) : std::nullopt;
}

void refuse_each_in_turn(Requests& requests, double most_attempts) {
  constexpr int64_t kNever = int64_t{1} << 40;
  for (const Workload& workload : workloads()) {
    const Trial trial(workload);
    const Ending plain = attempt_afresh(trial, requests, kNever, kNever).value();
    const int64_t step =
        1 + static_cast<int64_t>(plain.requests / (most_attempts * host_test_effort()));
    int64_t failures = 0;
    for (int64_t n = 0, first = plain.requests - 1; first >= 0; first -= step, ++n) {
      SCOPED_TRACE(workload.name + ", request " + std::to_string(first));
      // In every other attempt only one request is refused. In the rest, all later ones are too.
      const auto ending = attempt_afresh(trial, requests, first, n % 2 == 0 ? first : kNever);
      ASSERT_TRUE(ending.has_value()) << "it crashed or hung";
      ASSERT_FALSE(ending->wrong);
      ASSERT_FALSE(ending->wrote_in_failing);
      ASSERT_NEAR(ending->digest, plain.digest, 1e-5 * plain.digest);
      ASSERT_EQ(ending->blocks_held, plain.blocks_held);
      failures += ending->failed ? 1 : 0;
    }
    EXPECT_GT(failures, 0) << workload.name;
  }
}

TEST(Refusal, OfAnAllocationCostsOneCall) { refuse_each_in_turn(ledger.objects, 20); }

TEST(Refusal, OfABufferAMappingOrAThreadCostsOneCall) { refuse_each_in_turn(ledger.others, 20); }

TEST(Refusal, OfThreadsLeavesTheWorkToThoseThatThereAre) {
  const auto start_one_more_each_call = [] {
    Example example({.padding = 1, .algorithm = Algorithm::direct});
    set_num_threads(3);
    Backwards executor;
    const std::vector<float> wanted = example.run({.executor = &executor});
    example.conv.scratch_bytes(example.input.view(), example.output.view());  // Makes the code.
    for (const int granted : {0, 1, 1}) {
      const int64_t before = ledger.others.made;
      ledger.others.first_refused = before + granted;
      EXPECT_EQ(example.run(), wanted);
      if (granted == 0) {
        EXPECT_GT(ledger.others.made, before);
      }
    }
    _exit(testing::Test::HasFailure() ? 1 : 0);
  };
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(start_one_more_each_call(), testing::ExitedWithCode(0), "");
}

void ask_for_too_much() {
  const auto power = [](int exponent) { return int64_t{1} << exponent; };
  const float one = 1;
  for (const Dims& shape :
       {Dims{1, 1, power(23) + 1}, Dims{1, 1, 256, 256, 256}, Dims{power(24) + 1, 1, 1},
        Dims{1, power(40), 1}, Dims{power(18), power(18), 1}}) {
    expect_error("the limits are", [&] { const TrainingConv conv(shape); });
    expect_error("the limits are", [&] {
      const Conv conv({&one, shape, std::vector<int64_t>(shape.size())});
    });
  }
  expect_error("the limits are", [&] {
    const TrainingConv conv({power(20), power(10), 1}, {.groups = power(20)});
  });
  expect_error("fewer than 2^50", [&] { const TrainingConv conv({power(32), power(32), 1}); });

  tilefold_conv_options options = tilefold_conv_options_init();
  options.post_op_count = SIZE_MAX;
  const std::array<int64_t, 3> ones{1, 1, 1};
  for (const int32_t rank : {INT32_MIN, 6, INT32_MAX, 3}) {
    const tilefold_tensor weights = tilefold_tensor_init(&one, TILEFOLD_F32, rank, ones.data(), 0);
    tilefold_conv* conv = nullptr;
    expect_error(rank == 3 ? "the limit is 256" : "dimensions",
                 [&] { detail::check(tilefold_conv_create(&weights, nullptr, &options, &conv)); });
  }
}

TEST(Limits, AdmitAKernelAsLargeAsAVolume) {
  const TrainingConv conv({1, 32, 192, 192, 192});
  EXPECT_EQ(conv.output_shape({2, 32, 192, 192, 192}), (Dims{2, 1, 1, 1, 1}));
}

TEST(Limits, AreRefusedWithoutMuchMemoryOrTime) {
  const auto under_caps = [] {
    const rlimit seconds{5, 5};
    setrlimit(RLIMIT_CPU, &seconds);
    ledger.others.first_refused = 0;  // No buffer, no mapping and no thread.
    const int64_t before = ledger.objects.made;
    ask_for_too_much();
    _exit(testing::Test::HasFailure() || ledger.objects.made - before > 1000 ? 1 : 0);
  };
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(under_caps(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tilefold
