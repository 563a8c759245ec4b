#include "cli/sample.hpp"

#include <algorithm>

#include "cli/array.hpp"

namespace tilefold::cli {

std::vector<Index> sample_indices(const Shape& shape, int64_t budget) {
  std::vector<Index> sample;
  if (element_count(shape) <= budget) {
    for_each_index(shape, [&](const Index& index) { sample.push_back(index); });
    return sample;
  }

  const size_t rank = shape.size();
  Random random(1);
  const auto anywhere = [&] {
    Index index{};
    for (size_t axis = 0; axis < rank; ++axis) index[axis] = random.below(shape[axis]);
    return index;
  };
  const auto add_border = [&](size_t along, size_t edge, int64_t end) {
    for (int64_t position = 0; position < shape[along]; ++position) {
      if (position == kBorderReach) position = std::max(position, shape[along] - kBorderReach);
      Index& index = sample.emplace_back(anywhere());
      index[along] = position;
      index[edge] = end;
    }
  };

  for_each_index(Shape(rank, 2), [&](Index corner) {
    for (size_t axis = 0; axis < rank; ++axis) corner[axis] *= shape[axis] - 1;
    sample.push_back(corner);
  });
  for (size_t along = 0; along < rank; ++along) {
    for (size_t edge = 0; edge < rank; ++edge) {
      if (edge == along) continue;
      add_border(along, edge, 0);
      add_border(along, edge, shape[edge] - 1);
    }
  }
  while (std::ssize(sample) < budget) sample.push_back(anywhere());

  std::sort(sample.begin(), sample.end());  // Neighbours share weights in the cache.
  sample.erase(std::unique(sample.begin(), sample.end()), sample.end());
  return sample;
}

}  // namespace tilefold::cli
