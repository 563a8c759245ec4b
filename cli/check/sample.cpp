#include "cli/check/sample.hpp"

#include <algorithm>

#include "cli/ops/core/array.hpp"

namespace tilefold::cli {
namespace {

// The corners and the borders, as sorted positions in the order of for_each_index.
std::vector<int64_t> border_places(const Shape& shape, Random& random) {
  const size_t rank = shape.size();
  const Format dense = plain_format(shape, TILEFOLD_F32, "abx");
  std::vector<int64_t> places;
  const auto anywhere = [&] {
    Index index{};
    for (size_t axis = 0; axis < rank; ++axis) index[axis] = random.below(shape[axis]);
    return index;
  };
  const auto add_border = [&](size_t along, size_t edge, int64_t end) {
    for (int64_t position = 0; position < shape[along]; ++position) {
      if (position == kBorderReach) position = std::max(position, shape[along] - kBorderReach);
      Index index = anywhere();
      index[along] = position;
      index[edge] = end;
      places.push_back(dense.offset(index));
    }
  };

  for_each_index(Shape(rank, 2), [&](Index corner) {
    for (size_t axis = 0; axis < rank; ++axis) corner[axis] *= shape[axis] - 1;
    places.push_back(dense.offset(corner));
  });
  for (size_t along = 0; along < rank; ++along) {
    for (size_t edge = 0; edge < rank; ++edge) {
      if (edge == along) continue;
      add_border(along, edge, 0);
      add_border(along, edge, shape[edge] - 1);
    }
  }
  std::sort(places.begin(), places.end());
  return places;
}

}  // namespace

void for_each_sampled(const Shape& shape, int64_t budget,
                      const std::function<void(const Index&)>& visit) {
  const int64_t count = element_count(shape);
  if (count <= budget) return for_each_index(shape, visit);

  Random random(1);
  std::vector<int64_t> places = border_places(shape, random);
  const int64_t borders = std::ssize(places);
  const int64_t stretches = budget - borders;
  for (int64_t i = 0, start = 0; i < stretches; ++i) {
    const int64_t length = count / stretches + (i < count % stretches ? 1 : 0);
    places.push_back(start + random.below(length));
    start += length;
  }
  std::inplace_merge(places.begin(), places.begin() + borders, places.end());
  places.erase(std::unique(places.begin(), places.end()), places.end());

  Index index{};
  int64_t reached = 0;
  for (const int64_t place : places) {
    size_t axis = shape.size() - 1;
    for (index[axis] += place - std::exchange(reached, place); index[axis] >= shape[axis]; --axis) {
      index[axis - 1] += index[axis] / shape[axis];
      index[axis] %= shape[axis];
    }
    visit(index);
  }
}

}  // namespace tilefold::cli
