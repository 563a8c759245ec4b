#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/api/fixture.hpp"

namespace tilefold {
namespace {

class Threads : public testing::Test {
  void TearDown() override { set_num_threads(0); }
};

TEST_F(Threads, DoNotChangeTheBits) {
  for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::direct, Algorithm::winograd}) {
    Example example({.padding = 1, .algorithm = algorithm});
    set_num_threads(1);
    const std::vector<float> alone = example.run();
    for (const int count : {2, 3, 16}) {
      set_num_threads(count);
      EXPECT_EQ(get_num_threads(), count);
      EXPECT_EQ(example.run(), alone);
    }
    Backwards executor;
    EXPECT_EQ(example.run({.executor = &executor}), alone);
    EXPECT_GE(executor.jobs, 2);
  }
}

TEST_F(Threads, ShareALayer) {
  const std::vector<float> wanted = Example().run();
  Example example;
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads(6);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int count = 1; count <= 4; ++count) {
        set_num_threads(count);
        if (example.run() != wanted) ++wrong;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(wrong, 0);
}

TEST_F(Threads, StartAfreshInAForkedChild) {
  set_num_threads(3);
  Example example;
  const std::vector<float> wanted = example.run();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(example.run() == wanted ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace tilefold
