// Finds the CPU quota that Linux's control groups put on a process, as in a container.
#include <sched.h>

#include <fstream>
#include <sstream>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/linux/system_files.hpp"

namespace tilefold::impl::os {
namespace {

// A line of mountinfo.
struct Mount {
  std::string root;  // The folder of its file system that it shows.
  std::string point;
  std::string type;
  std::string options;
};

// Undoes the octal escapes of mountinfo, such as \040 for a space.
std::string unescaped(std::string path) {
  for (size_t at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1)) {
    path.replace(at, 4, 1, static_cast<char>(std::stoi(path.substr(at + 1, 3), nullptr, 8)));
  }
  return path;
}

std::vector<Mount> cgroup_mounts(const std::string& process) {
  std::vector<Mount> mounts;
  std::ifstream file(process + "/mountinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t second_half = line.find(" - cgroup");
    if (second_half == std::string::npos) continue;
    Mount mount;
    std::string unused;
    std::istringstream(line) >> unused >> unused >> unused >> mount.root >> mount.point;
    std::istringstream(line.substr(second_half)) >> unused >> mount.type;
    mounts.push_back({unescaped(mount.root), unescaped(mount.point), mount.type,
                      line.substr(line.rfind(' ') + 1)});
  }
  return mounts;
}

bool lists_cpu(const std::string& names) {
  return ("," + names + ",").find(",cpu,") != std::string::npos;
}

// Gives a group's path under a mount point.
// A container's mount often shows just its own group.
std::optional<std::string> path_within(const Mount& mount, const std::string& group) {
  if (mount.root == "/") return group;
  if (mount.root.ends_with("/..")) return "";  // It shows an ancestor, from outside the namespace.
  if ((group + "/").starts_with(mount.root + "/")) return group.substr(mount.root.size());
  return std::nullopt;
}

// Lowers `tightest` to the quota of the group at `path`, and to those of its ancestors.
void tighten(std::optional<int>& tightest, const std::string& mount_point, std::string path) {
  for (;; path.resize(path.rfind('/'))) {
    const std::string folder = mount_point + path;
    int64_t quota = 0;  // "max" reads as 0, and version 1 writes -1.
    int64_t period = 0;
    std::ifstream(folder + "/cpu.max") >> quota >> period;
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) {
      const int cpus = static_cast<int>(std::min<int64_t>(ceil_div(quota, period), CPU_SETSIZE));
      tightest = std::min(cpus, tightest.value_or(cpus));
    }
    if (path.find('/') == std::string::npos) return;
  }
}

}  // namespace

std::optional<int> cgroup_cpus(const std::string& process) {
  const std::vector<Mount> mounts = cgroup_mounts(process);
  std::optional<int> tightest;
  std::ifstream groups(process + "/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    for (const Mount& mount : mounts) {
      const bool holds_quota = mount.type == "cgroup2"
                                   ? controllers.empty()
                                   : lists_cpu(controllers) && lists_cpu(mount.options);
      const std::optional<std::string> path = path_within(mount, group);
      if (holds_quota && path) tighten(tightest, mount.point, *path);
    }
  }
  return tightest;
}

}  // namespace tilefold::impl::os
