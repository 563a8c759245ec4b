// Tests how CPU quotas, kinds of core and caches are read on Linux, and how a thread changes its
// CPU.
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/os/linux/system_files.hpp"

namespace tilefold::impl {
namespace {

// The system may move the thread back at once, so it has a few chances.
TEST(Threads, LeaveTheirCpuButKeepTheirMask) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  int moves = 0;
  for (int chance = 0; chance < 10; ++chance) {
    const int cpu = os::current_cpu();
    os::leave_cpu(2);
    moves += int{os::current_cpu() != cpu};
  }
  EXPECT_EQ(moves > 5, CPU_COUNT(&before) > 1);
  cpu_set_t after;
  ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

// A stand-in for /proc and /sys.
class SystemFiles : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << '\n';
  }

  void write_version_1_quota(const std::string& folder, int cpus) const {
    write(folder + "/cpu.cfs_quota_us", concat(cpus * 100000));
    write(folder + "/cpu.cfs_period_us", "100000");
  }

  std::string mount(const std::string& shown, const std::string& point,
                    const std::string& kind) const {
    return concat("31 25 0:27 ", shown, " ", root_, point, " rw,relatime shared:9 - ", kind, "\n");
  }

  std::optional<int> cpus(const std::string& groups, const std::string& mounts) const {
    write("/self/cgroup", groups);
    write("/self/mountinfo", mounts);
    return os::cgroup_cpus(root_ + "/self");
  }

  std::string root_ = concat(testing::TempDir(), "tilefold_system_", getpid());
};

TEST_F(SystemFiles, GiveTheTightestQuotaOnThePathRoundedUp) {
  const std::string mounts = mount("/", "/unified", "cgroup2 none rw");
  write("/unified/a/b/cpu.max", "max 100000");
  EXPECT_EQ(cpus("0::/a/b", mounts), std::nullopt);
  write("/unified/a/cpu.max", "250000 100000");
  EXPECT_EQ(cpus("0::/a/b", mounts), 3);
  write("/unified/cpu.max", "50000 100000");
  EXPECT_EQ(cpus("0::/a/b", mounts), 1);
}

TEST_F(SystemFiles, GiveAVersion1QuotaHoweverItIsMounted) {
  const std::string groups = "5:cpuset:/other\n4:cpu,cpuacct:/pod/box:1\n0::/";
  const std::string kind = "cgroup cgroup rw,cpuacct,cpu";
  write_version_1_quota("/cpuacct,cpu/pod/box:1", 3);
  write_version_1_quota("/cpuacct,cpu/other", 1);
  write_version_1_quota("/cpuset/pod/box:1", 1);
  EXPECT_EQ(cpus(groups, mount("/", "/cpuset", "cgroup cgroup rw,cpuset") +
                             mount("/", "/cpuacct,cpu", kind)),
            3);

  write_version_1_quota("/my limits", 5);
  write_version_1_quota("/my limits/box:1", 4);
  EXPECT_EQ(cpus(groups, mount("/pod", "/my\\040limits", kind)), 4);
  EXPECT_EQ(cpus(groups, mount("/pod/box:1", "/my\\040limits", kind)), 5);
  EXPECT_EQ(cpus(groups, mount("/pod/box", "/my\\040limits", kind)), std::nullopt);
  EXPECT_EQ(cpus("4:cpu:/", mount("/..", "/my\\040limits", kind)), 5);
}

TEST_F(SystemFiles, GiveTheBigCoresWithTheFastestFirst) {
  EXPECT_EQ(os::big_cpus_in(root_, {0, 2}), (std::vector{0, 2}));
  const std::array capacities{280, 280, 855, 855, 1024};
  for (size_t i = 0; i < capacities.size(); ++i)
    write(concat("/cpu", i, "/cpu_capacity"), concat(capacities[i]));
  EXPECT_EQ(os::big_cpus_in(root_, {0, 1, 2, 3, 4}), (std::vector{4, 2, 3}));
  EXPECT_EQ(os::big_cpus_in(root_, {0, 1}), (std::vector{0, 1}));
}

TEST_F(SystemFiles, GiveTheCachesOfACpuThatWeMayRunOn) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  for (int number = 0; number < CPU_SETSIZE; ++number) {
    if (!CPU_ISSET(number, &allowed)) continue;
    const std::string folder = concat("/cpu", number, "/cache/index0/");
    write(folder + "level", "2");
    write(folder + "type", "Unified");
    write(folder + "size", concat(100 + number, "K"));
    os::CacheSizes sizes{};
    std::jthread([&] {
      cpu_set_t one{};
      CPU_SET(number, &one);
      if (sched_setaffinity(0, sizeof one, &one) == 0) sizes = os::cache_sizes_in(root_);
    }).join();
    EXPECT_EQ(sizes, (os::CacheSizes{0, (100 + number) << 10, 0}));
  }
}

}  // namespace
}  // namespace tilefold::impl
