// A call that its host interrupts fails, but leaks and damages nothing. A call that the host lets
// go on gives the right result.
#include "base/interruption.hpp"

#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "tests/api/fixture.hpp"
#include "tests/host/ledger.hpp"
#include "tests/host/workloads.hpp"

namespace tilefold {
namespace {

constexpr int64_t kNever = INT64_MAX;

class Interruption : public testing::Test {
 protected:
  void SetUp() override {
    // With no interval, a call checks wherever it can.
    impl::set_interruption_check([]() noexcept { return on_check(); }, {});
    stop_at(kNever);
  }
  void TearDown() override {
    impl::set_interruption_check(nullptr, {});
    set_num_threads(0);
  }

  static void stop_at(int64_t check) {
    checks = 0;
    on_check = [check] { return checks++ == check; };
  }

  static int64_t checks_in(const std::function<void()>& call) {
    stop_at(kNever);
    call();
    return checks;
  }

  static inline int64_t checks = 0;
  static inline std::function<bool()> on_check;
};

TEST_F(Interruption, StopsEveryOperationAtOnceAndLeavesItWorking) {
  set_num_threads(1);
  for (const Workload& workload : workloads()) {
    SCOPED_TRACE(workload.name);
    const Trial trial(workload);
    std::vector<float> wanted;
    const int64_t count = checks_in([&] { wanted = trial.run(); });
    ASSERT_GE(count, 2);
    set_cache_limit(set_cache_limit(0));
    const int64_t held = ledger.blocks;
    for (const int64_t check : {int64_t{0}, int64_t{1}, count / 2, count - 1}) {
      Workload::Run layer;
      stop_at(check);
      EXPECT_THROW(trial.run(layer = trial.make_layer()), Error);
      EXPECT_EQ(checks, check + 1);
      trial.take_results();
      stop_at(kNever);
      EXPECT_EQ(layer ? trial.run(layer) : trial.run(), wanted);
    }
    set_cache_limit(set_cache_limit(0));
    EXPECT_EQ(ledger.blocks, held);
  }
}

TEST_F(Interruption, StopsTheOtherThreadsToo) {
  // This executor starts its second thread only once the caller's thread has stopped.
  struct Late : Executor {
    int workers() const override { return 2; }
    void run(int /*count*/, tilefold_job job, void* argument) noexcept override {
      job(argument, 0);
      std::thread(job, argument, 1).join();
    }
  } late;
  Example example({.padding = 1, .algorithm = Algorithm::direct});
  const std::vector<float> before = example.output.values;
  stop_at(0);
  EXPECT_THROW(example.conv(example.input.view(), example.output.view(), {.executor = &late}),
               Error);
  EXPECT_EQ(example.output.values, before);
}

TEST_F(Interruption, ComesWhileTheCallerWaitsForAnotherThread) {
  using impl::Interruptible;
  impl::set_interruption_check([]() noexcept { return on_check(); }, std::chrono::milliseconds(1));
  stop_at(2);
  Interruptible call;
  std::latch started(1);
  const std::jthread helper([&](const std::stop_token& given_up) {
    const Interruptible::Work work(&call);
    started.count_down();
    while (!impl::is_interrupted() && !given_up.stop_requested()) std::this_thread::yield();
  });
  started.wait();
  for (const Interruptible::Work work(&call); checks == 0;) impl::is_interrupted();
  EXPECT_EQ(checks, 3);
}

TEST_F(Interruption, ComesWithinTheLongTasksOfWeightGradientsAndHugeWindows) {
  set_num_threads(1);
  for (const Algorithm algorithm : {Algorithm::direct, Algorithm::winograd}) {
    Filled image({1, 8, 24, 24});
    Filled weights({8, 8, 3, 3});
    const TrainingConv conv(weights.shape, {.padding = 1, .algorithm = algorithm});
    const std::vector<float> before = weights.values;
    stop_at(1);  // The first check comes before the first task.
    EXPECT_THROW(conv.backward_weights(image.view(), image.view(), weights.view()), Error);
    EXPECT_EQ(weights.values, before);
  }
  // All its outputs are one task, of 2^32 loads.
  const Pool pool(PoolKind::max, 256, {.stride = 1});
  Filled input({1, 8, 511, 511});
  std::vector<float> output(8 * 256 * 256, Trial::kUnwritten);
  stop_at(2);
  EXPECT_THROW(pool(input.view(), {output.data(), {1, 8, 256, 256}, Layout::channels_last}), Error);
  EXPECT_NE(output.front(), Trial::kUnwritten);
  EXPECT_EQ(output.back(), Trial::kUnwritten);
}

TEST_F(Interruption, MayUseTheLibraryAndLetTheCallFinish) {
  set_num_threads(3);
  const ConvOptions options{.padding = 1, .algorithm = Algorithm::winograd};
  const std::vector<float> wanted = Example(options).run();
  Example example(options);
  std::vector<std::vector<float>> nested;
  bool is_nested = false;
  on_check = [&] {
    if (std::exchange(is_nested, true)) return false;
    if (nested.size() < 3) nested.push_back(example.run());
    return is_nested = false;
  };
  // The other threads may take most tasks, but every call checks at least once.
  for (int call = 0; call < 3; ++call) EXPECT_EQ(example.run(), wanted);
  EXPECT_EQ(nested, std::vector(3, wanted));
}

TEST_F(Interruption, NeverSplitsNewWeights) {
  Example example;
  EXPECT_EQ(checks_in([&] { example.conv.set_weights(example.weights.view()); }), 0);
}

}  // namespace
}  // namespace tilefold
