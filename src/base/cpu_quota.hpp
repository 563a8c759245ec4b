// How many CPUs this process may use.
#pragma once

#include <optional>
#include <string>

namespace tilefold::impl {

// The CPUs that the affinity mask and the cgroup quota allow; at least 1.
int usable_cpus();

// The tightest quota, in whole CPUs, on a process's cgroups and their ancestors, in either version.
// `process` is its folder in /proc.
std::optional<int> cgroup_cpus(const std::string& process);

}  // namespace tilefold::impl
