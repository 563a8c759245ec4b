// Tests how the library behaves with a host program's threads, forks, signals and exit.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "tests/api/fixture.hpp"
#include "tests/host/workloads.hpp"

namespace tilefold {
namespace {

using namespace std::chrono_literals;

class Host : public testing::Test {
  void SetUp() override {
    testing::GTEST_FLAG(death_test_style) = "threadsafe";  // Such a child starts from main.
    alarm(500);
  }
  void TearDown() override {
    set_num_threads(0);
    set_cache_limit(32 << 20);
    alarm(0);
  }
};

// Gives the value of `key` in /proc's status file for each of the library's threads.
std::vector<std::string> pool_status(const std::string& key) {
  std::vector<std::string> lines;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    std::string line;
    if (!std::getline(status, line) || line != "Name:\ttilefold") continue;
    while (std::getline(status, line)) {
      if (line.starts_with(key)) lines.push_back(line.substr(key.size() + 2));
    }
  }
  return lines;
}

void await_sleeping_threads(size_t least) {
  for (;; std::this_thread::sleep_for(2ms)) {
    const std::vector<std::string> states = pool_status("State");
    const auto asleep = std::ranges::count(states, "S (sleeping)");
    if (states.size() >= least && asleep == std::ssize(states)) return;
  }
}

bool succeeded(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

// With so small a cache, code is dropped while other threads run it.
TEST_F(Host, SixteenThreadsShareAndMakeLayersAndChangeTheSettings) {
  const std::vector<Workload> all = workloads();
  std::vector<Workload::Run> layers;
  std::vector<std::vector<float>> wanted;
  for (const Workload& workload : all) {
    layers.push_back(Trial(workload).make_layer());
    wanted.push_back(Trial(workload).run());
  }
  std::latch start(16);
  std::vector<std::jthread> threads;
  threads.reserve(16);
  for (int thread = 0; thread < 16; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      for (size_t i = 0; i < all.size(); ++i) {
        set_num_threads(1 + (thread + i) % 3);
        set_cache_limit(thread % 4 == 0 ? 0 : 256 << 10);
        const Trial trial(all[i]);
        EXPECT_EQ(thread % 3 == 0 ? trial.run() : trial.run(layers[i]), wanted[i]) << all[i].name;
      }
    });
  }
}

TEST_F(Host, ThreadsShareANetworkFromItsFirstCallAtSizesOfTheirOwn) {
  const auto at_width = [](int width) { return Trial(workloads(1, 6, 3 + width % 4).back()); };
  const Workload::Run network = at_width(0).make_layer();
  std::latch start(8);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      const Trial trial = at_width(thread);
      Backwards executor;
      start.arrive_and_wait();
      const std::vector<float> got =
          trial.run(network, {.executor = thread < 4 ? &executor : nullptr});
      EXPECT_EQ(got, trial.run());
    });
  }
}

TEST_F(Host, CallsNestInsideTheCallersPool) {
  // Before each job, its thread makes a call of its own: on the default pool, or on this one.
  struct Nesting : Executor {
    int workers() const override { return 3; }
    void run(int count, tilefold_job job, void* argument) noexcept override {
      std::vector<std::jthread> threads;
      threads.reserve(count);
      for (int i = 0; i < count; ++i) {
        threads.emplace_back([=, this] {
          if (const int turn = turns++; turn < 4) nested(turn % 2 == 0 ? this : nullptr);
          job(argument, i);
        });
      }
    }
    std::atomic<int> turns = 0;
    std::function<void(Executor*)> nested;
  } pool;
  set_num_threads(3);
  Example example;
  const std::vector<float> wanted = example.run();
  pool.nested = [&](Executor* executor) { EXPECT_EQ(example.run({.executor = executor}), wanted); };
  EXPECT_EQ(example.run({.executor = &pool}), wanted);
  EXPECT_GE(pool.turns, 4);
}

// The child has not used the library yet, so its forks also happen during initialisation.
TEST_F(Host, AForkAtAnyMomentLeavesAWorkingChild) {
#if defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "a fork can leave the sanitizer's own allocator locked";
#endif
  const auto fork_during_calls = [] {
    alarm(100);
    const std::vector<Workload> all = workloads();
    const Trial own(all[1]);
    std::jthread busy([&](const std::stop_token& stop) {
      set_num_threads(3);
      for (size_t i = 0; !stop.stop_requested(); ++i) Trial(all[i % all.size()]).run();
    });
    std::vector<pid_t> children;
    for (int i = 0; i < 60; ++i) {
      std::this_thread::sleep_for(i * 10us);
      children.push_back(fork());
      if (children.back() != 0) continue;
      alarm(60);
      set_num_threads(1);
      const std::vector<float> alone = own.run();
      set_num_threads(3);
      Trial(all.back()).run();
      _exit(own.run() == alone ? 0 : 1);
    }
    return std::ranges::count_if(children, succeeded) == std::ssize(children) ? 0 : 1;
  };
  EXPECT_EXIT(_exit(fork_during_calls()), testing::ExitedWithCode(0), "");
}

// Two sets of weights and biases for one layer, and what each gives.
struct Versions {
  explicit Versions(Algorithm algorithm)
      : conv(weights[0].view(), biases[0].view(), {.algorithm = algorithm}) {
    for (float& value : weights[1].values) value += 1;
    for (float& value : biases[1].values) value += 1;
    for (const int version : {1, 0}) {
      set(version);
      results[version] = run();
    }
  }

  void set(int version, const Call& call = {}) {
    conv.set_weights(weights[version].view(), biases[version].view(), call);
  }

  std::vector<float> run() {
    Filled output({1, 128, 2, 2});
    conv(input.view(), output.view());
    return output.values;
  }

  bool child_finds_one_whole() {
    const pid_t child = fork();
    if (child == 0) _exit(std::ranges::count(results, run()) == 1 ? 0 : 1);
    return succeeded(child);
  }

  std::vector<Filled> weights{2, Filled({128, 32, 3, 3})};
  std::vector<Filled> biases{2, Filled({128})};
  Filled input{{1, 32, 4, 4}};
  std::array<std::vector<float>, 2> results;
  Conv conv;
};

TEST_F(Host, AForkDuringSetWeightsLeavesTheOldOrTheNew) {
#if defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "a fork can leave the sanitizer's own allocator locked";
#endif
  set_num_threads(3);
  for (const Algorithm algorithm : {Algorithm::direct, Algorithm::winograd}) {
    Versions layer(algorithm);
    std::atomic<int> changes = 0;
    const std::jthread setter([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) layer.set(++changes % 2);
    });
    for (int i = 0; i < 20; ++i) {
      for (const int seen = changes; changes < seen + 2;) std::this_thread::yield();
      ASSERT_TRUE(layer.child_finds_one_whole());
    }
  }
}

// This shows that a fork never waits for an executor that is itself waiting for the fork.
TEST_F(Host, AnExecutorMayForkBetweenTheJobsOfSetWeights) {
  struct Forking : Executor {
    int workers() const override { return 2; }
    void run(int count, tilefold_job job, void* argument) noexcept override {
      for (int i = 0; i < count; job(argument, i++)) whole += layer.child_finds_one_whole() ? 1 : 0;
    }
    Versions layer{Algorithm::direct};
    int whole = 0;
  };
  set_num_threads(1);
  Forking pool;
  pool.layer.set(1, {.executor = &pool});
  EXPECT_EQ(pool.whole, 2);
}

TEST_F(Host, ExitsWhileOtherThreadsAreCalling) {
  const auto exit_during_calls = [] {
    alarm(100);
    static std::atomic<int> calls = 0;
    // It runs after the library's destructors, if those were registered by a call.
    std::atexit([] { std::this_thread::sleep_for(20ms); });
    set_num_threads(3);
    for (int i = 0; i < 2; ++i) {
      std::thread([] {
        for (Example example;; ++calls) example.run();
      }).detach();
    }
    while (calls < 4) std::this_thread::yield();
    std::exit(0);
  };
  EXPECT_EXIT(exit_during_calls(), testing::ExitedWithCode(0), "");
}

TEST_F(Host, UnloadsTheLibraryWithItsThreads) {
  const size_t threads = pool_status("State").size();
  void* const library = dlopen(TILEFOLD_SHARED_LIBRARY, RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  reinterpret_cast<decltype(&tilefold_set_num_threads)>(dlsym(library, "tilefold_set_num_threads"))(
      3);
  Filled input({4, 64, 32, 32});
  std::vector<float> output(input.values.size());
  ASSERT_EQ(reinterpret_cast<decltype(&tilefold_reorder)>(dlsym(library, "tilefold_reorder"))(
                input.view().c_tensor(),
                Tensor(output.data(), input.shape, Layout::channels_last).c_tensor(), 1, nullptr),
            TILEFOLD_OK);
  EXPECT_EQ(output, input.values);
  await_sleeping_threads(threads + 2);

  ASSERT_EQ(dlclose(library), 0);
  EXPECT_EQ(dlopen(TILEFOLD_SHARED_LIBRARY, RTLD_NOW | RTLD_NOLOAD), nullptr);
  while (pool_status("State").size() > threads) std::this_thread::sleep_for(1ms);
  const pid_t child = fork();  // Its handlers must have gone with it.
  if (child == 0) _exit(0);
  EXPECT_TRUE(succeeded(child));
}

// In a library that was loaded by dlopen, a thread's first use of such a variable allocates.
TEST_F(Host, ACallWhosePlanExistsUsesNoThreadLocalVariable) {
  const std::unique_ptr<void, int (*)(void*)> library(dlopen(TILEFOLD_SHARED_LIBRARY, RTLD_NOW),
                                                      dlclose);
  ASSERT_NE(library, nullptr) << dlerror();
  const auto copy =
      reinterpret_cast<decltype(&tilefold_reorder)>(dlsym(library.get(), "tilefold_reorder"));
  const auto has_variables = [&] {
    void* variables = nullptr;
    EXPECT_EQ(dlinfo(library.get(), RTLD_DI_TLS_DATA, static_cast<void*>(&variables)), 0);
    return variables != nullptr;
  };
  std::array<float, 2> values{};
  const Tensor from(values.data(), {1});
  const Tensor to(values.data() + 1, {1});
  ASSERT_EQ(copy(from.c_tensor(), to.c_tensor(), 0, nullptr), TILEFOLD_OK);
  std::thread([&] {
    if (has_variables()) GTEST_SKIP() << "This system allocates them when a thread starts.";
    EXPECT_EQ(copy(from.c_tensor(), to.c_tensor(), 0, nullptr), TILEFOLD_OK);
    EXPECT_FALSE(has_variables());
    EXPECT_EQ(copy(nullptr, nullptr, 0, nullptr), TILEFOLD_INVALID_ARGUMENT);
    EXPECT_TRUE(has_variables()) << "The error's message is one.";
  }).join();
}

TEST_F(Host, AnIdlePoolNeverWakes) {
  set_num_threads(3);
  Example().run();
  // Stopping and continuing the process wakes every thread, so it gets a few chances.
  for (int chance = 0; chance < 10; ++chance) {
    await_sleeping_threads(2);
    const std::vector<std::string> before = pool_status("voluntary_ctxt_switches");
    std::this_thread::sleep_for(200ms);
    if (pool_status("voluntary_ctxt_switches") == before) return;
  }
  ADD_FAILURE() << "its threads keep waking";
}

// If one of the library's threads received this signal, it would end the program.
TEST_F(Host, GetsTheSignalsThatItWaitsFor) {
  set_num_threads(3);
  Example().run();
  await_sleeping_threads(2);
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
  kill(getpid(), SIGTERM);
  std::this_thread::sleep_for(5ms);
  EXPECT_EQ(sigwaitinfo(&wanted, nullptr), SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &wanted, nullptr);
}

TEST_F(Host, AChildFollowsItsOwnAffinityMask) {
  ASSERT_GE(get_num_threads(), 1);
  const pid_t child = fork();
  if (child == 0) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0 || get_num_threads() != 1) _exit(1);
    set_num_threads(2);
    Example().run();
    await_sleeping_threads(1);
    _exit(pool_status("Cpus_allowed_list") == std::vector{std::to_string(sched_getcpu())} ? 0 : 2);
  }
  EXPECT_TRUE(succeeded(child));
}

TEST_F(Host, FindsTheNamesOfGeneratedCodeWherePerfLooks) {
  if (isa() == "interpreter") GTEST_SKIP() << "there is no generated code";
  const auto print_the_map = [] {
    Example({.algorithm = Algorithm::direct}).run();
    const std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
    std::cerr << std::ifstream(path).rdbuf();
    _exit(unlink(path.c_str()));
  };
  setenv("TILEFOLD_PERF_MAP", "1", 1);
  EXPECT_EXIT(print_the_map(), testing::ExitedWithCode(0), "[0-9a-f]+ [0-9a-f]+ tilefold::gemm::");
  unsetenv("TILEFOLD_PERF_MAP");
}

}  // namespace
}  // namespace tilefold
