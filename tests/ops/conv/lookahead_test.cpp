// What Winograd's GEMMs prefetch. A prefetch changes no result, so no other test would see it
// stray.
#include "ops/conv/winograd/lookahead.hpp"

#include <gtest/gtest.h>

namespace tilefold::impl::conv {
namespace {

struct StridedImages {
  StridedImages() {
    problem.group_inputs = 16;
    problem.group_outputs = 32;
    problem.axes[kBatch] = {2, 2};
    problem.axes[kDepth] = {.input = 7, .output = 6, .taps = 3, .padding = 1};
    problem.axes[kHeight] = {.input = 18, .output = 9, .taps = 3, .stride = 2, .padding = 1};
    problem.axes[kWidth] = {.input = 22, .output = 21, .taps = 3, .padding = 1};
    problem.input = Strides::dense(problem.along_axes(&Axis::input), 16);
    problem.tensors = {Strides::dense(problem.along_axes(&Axis::output), 32)};
  }

  // Gives how often each line is fetched, in the input and then in the output.
  std::vector<int> fetches(const Tuning& tuning) const {
    const Tile tile{{1, 2, 4, 4}, {1, 3, 2, 3}};
    const int64_t input_lines = volume(problem.along_axes(&Axis::input));
    std::vector<int> counts(input_lines + 2 * volume(problem.along_axes(&Axis::output)));
    std::vector<std::byte> memory(counts.size() * kLineBytes);
    void* const output = memory.data() + input_lines * kLineBytes;
    Pointers pointers;
    pointers.input = memory.data();
    pointers.tensors = &output;
    const Lookahead lookahead(problem, tile, tuning);
    const int64_t tiles = Tiling(problem, tile).count();
    for (int64_t index = 0; index * 5 < tiles; ++index) {
      const Range block = nth_block(tiles, 5, index);
      Lookahead::Walk walk(lookahead, pointers, block, block);
      for (int64_t left = lookahead.bytes_for(5); left > 0; left -= kLineBytes) {
        const Prefetch line = walk.take(1, kLineBytes);
        if (line.step == 0) break;
        ++counts.at((static_cast<const std::byte*>(line.start) - memory.data()) / kLineBytes);
      }
    }
    return counts;
  }

  Problem problem;
};

TEST(Lookahead, FetchesEachLineOnceButForTheInputsFirstEdges) {
  const StridedImages images;
  const std::vector<int> counts =
      images.fetches({.l2_bytes = 4 << 10, .prefetches_for_transforms = true});
  const Point extents = images.problem.along_axes(&Axis::input);
  for (int64_t line = 0; line < std::ssize(counts); ++line) {
    const Point pixel = unravel(line, extents);
    const bool is_edge = line < volume(extents) && (pixel[kDepth] == 0 || pixel[kWidth] == 0);
    ASSERT_EQ(counts[line], is_edge ? 0 : 1) << "line " << line;
  }
}

TEST(Lookahead, LeavesTensorsThatFitTheCache) {
  EXPECT_EQ(std::ranges::max(StridedImages().fetches({.prefetches_for_transforms = true})), 0);
}

}  // namespace
}  // namespace tilefold::impl::conv
