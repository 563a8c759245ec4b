#pragma once

#include <optional>
#include <string>

namespace tilefold::impl {

// The CPUs that the affinity mask and the cgroup quota allow; at least 1.
int usable_cpus();

// The tightest quota, in whole CPUs, on a cgroup and its ancestors, in either version's files.
std::optional<int> cgroup_cpus(const std::string& mount, std::string group);

}  // namespace tilefold::impl
