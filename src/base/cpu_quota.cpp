#include "base/cpu_quota.hpp"

#include <sched.h>

#include <fstream>
#include <thread>

#include "base/arithmetic.hpp"

namespace tilefold::impl {

std::optional<int> cgroup_cpus(const std::string& mount, std::string group) {
  std::optional<int> tightest;
  for (;; group.resize(group.rfind('/'))) {
    const std::string folder = mount + group;
    int64_t quota = 0;  // "max" reads as 0, and version 1 writes -1.
    int64_t period = 0;
    std::ifstream(folder + "/cpu.max") >> quota >> period;
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) {
      const int cpus = static_cast<int>(std::min<int64_t>(ceil_div(quota, period), CPU_SETSIZE));
      tightest = std::min(cpus, tightest.value_or(cpus));
    }
    if (group.find('/') == std::string::npos) return tightest;
  }
}

int usable_cpus() {
  cpu_set_t mask;
  int cpus = sched_getaffinity(0, sizeof mask, &mask) == 0
                 ? CPU_COUNT(&mask)
                 : static_cast<int>(std::thread::hardware_concurrency());
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    if (controllers.empty() || ("," + controllers + ",").find(",cpu,") != std::string::npos) {
      cpus = std::min(cpus, cgroup_cpus("/sys/fs/cgroup/" + controllers, group).value_or(cpus));
    }
  }
  return std::max(cpus, 1);
}

}  // namespace tilefold::impl
