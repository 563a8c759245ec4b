#include "base/cpu.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "base/cpu_quota.hpp"
#include "base/error.hpp"

namespace tilefold::impl {
namespace {

TEST(Isa, NamesParseInAnyCase) {
  EXPECT_EQ(parse_isa("AVX2"), Isa::avx2);
  EXPECT_EQ(parse_isa(isa_name(Isa::interpreter)), Isa::interpreter);
  EXPECT_THROW(parse_isa("sse"), InvalidArgument);
}

TEST(CgroupQuota, IsTheTightestOnThePathRoundedUp) {
  const std::string mount = testing::TempDir() + "tilefold_cgroup";
  std::filesystem::create_directories(mount + "/a/b");
  std::ofstream(mount + "/a/b/cpu.max") << "max 100000\n";
  EXPECT_EQ(cgroup_cpus(mount, "/a/b"), std::nullopt);
  std::ofstream(mount + "/a/cpu.max") << "250000 100000\n";
  EXPECT_EQ(cgroup_cpus(mount, "/a/b"), 3);
  std::ofstream(mount + "/cpu.cfs_quota_us") << "50000\n";
  std::ofstream(mount + "/cpu.cfs_period_us") << "100000\n";
  EXPECT_EQ(cgroup_cpus(mount, "/a/b"), 1);
  std::filesystem::remove_all(mount);
}

}  // namespace
}  // namespace tilefold::impl
