// The readers of /proc and /sys that take their folder as an argument, so that tests can give them
// a stand-in.
#pragma once

#include <optional>
#include <string>

#include "base/os.hpp"

namespace tilefold::impl::os {

// Gives the tightest quota, in whole CPUs, on a process's cgroups and their ancestors, in either
// version of cgroups. `process` is its folder in /proc.
std::optional<int> cgroup_cpus(const std::string& process);

// As cache_sizes. `cpus` is the folder of all CPUs in /sys.
CacheSizes cache_sizes_in(const std::string& cpus);

}  // namespace tilefold::impl::os
