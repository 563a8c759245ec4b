// Windows has its CPUs in groups of up to 64.
#pragma once

#include <functional>
#include <optional>

namespace tilefold::impl::os {

// Gives the number of CPUs in the process's affinity mask, if that leaves some of its group out.
std::optional<int> confined_cpus();

// Gives the group for a team's member. Members fill the first one's group, and then the next ones.
inline int group_of_member(int index, int first_group, int groups,
                           const std::function<int(int)>& size_of) {
  int group = first_group;
  for (; index >= size_of(group) && size_of(group) > 0; group = (group + 1) % groups) {
    index -= size_of(group);
  }
  return group;
}

}  // namespace tilefold::impl::os
