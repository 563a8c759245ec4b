// The readers of /proc and /sys that take their folder as an argument, so that tests can give them
// a stand-in.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os.hpp"

namespace tilefold::impl::os {

// Gives the tightest quota, in whole CPUs, on a process's cgroups and their ancestors, in either
// version of cgroups. `process` is its folder in /proc.
std::optional<int> cgroup_cpus(const std::string& process);

// Gives those of the allowed CPUs that are at least half as fast as the fastest, which comes first.
// `cpus` is the folder of all CPUs in /sys.
std::vector<int> big_cpus_in(const std::string& cpus, const std::vector<int>& allowed);

// As cache_sizes.
CacheSizes cache_sizes_in(const std::string& cpus);

}  // namespace tilefold::impl::os
