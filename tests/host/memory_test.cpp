// Wherever and however the caller's tensors lie, the results are those of dense ones.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "tests/api/fixture.hpp"
#include "tests/host/workloads.hpp"

namespace tilefold {
namespace {

void expect_as_if_dense(const std::vector<Placement>& placements) {
  for (const Workload& workload : workloads()) {
    const std::vector<float> dense = Trial(workload, {.same_rows = placements[0].same_rows}).run();
    ASSERT_GT(std::set(dense.begin(), dense.end()).size(), 2) << workload.name;
    for (const Placement& placement : placements) {
      const Trial trial(workload, placement);
      EXPECT_TRUE(trial.agree(trial.run(), dense))
          << workload.name << ", placement " << &placement - placements.data();
    }
  }
}

TEST(Tensors, MayBeUnaligned) {
  expect_as_if_dense({{.misalignment = 1}, {.layout = Layout::channels_first, .misalignment = 3}});
}

TEST(Tensors, MayHaveNegativeStrides) {
  expect_as_if_dense({{.reversed = true}, {.layout = Layout::channels_first, .reversed = true}});
}

TEST(Tensors, MayHaveZeroStrides) {
  expect_as_if_dense({{.same_rows = true, .shares_rows = true}});
}

// With the smaller gap, one stride fits in 31 bits but a few of them together do not.
TEST(FarTensors, HaveOffsetsPast4GiB) {
  for (const int64_t gap : {int64_t{1} << 28, int64_t{1} << 32}) {
    std::vector<Placement> placements;
    for (const int axis : {0, 1, 2, 3}) {
      const Layout layout = axis == 1 ? Layout::channels_first : Layout::channels_last;
      placements.push_back({.layout = layout, .axis = axis, .gap = gap});
    }
    placements.push_back({.reversed = true, .axis = 3, .gap = gap});
    expect_as_if_dense(placements);
  }
}

TEST(Tensors, MayHaveAnEmptyBatch) {
  for (const Workload& workload : workloads(0)) {
    for (const float gradient : Trial(workload).run()) ASSERT_EQ(gradient, 0) << workload.name;
  }
}

TEST(Tensors, ThatAreWrittenMustNotOverlapThemselvesOrAnother) {
  for (const Workload& workload : workloads()) {
    const Trial trial(workload);
    const Workload::Run layer = trial.make_layer();
    const std::vector<float> before = trial.take_results();
    for (size_t result = 0; result < workload.arguments.size(); ++result) {
      if (!workload.arguments[result].written) continue;
      for (size_t other = 0; other < workload.arguments.size(); ++other) {
        // A layer has its own copy of its parameters, unless it is for training.
        if (other != result && workload.arguments[other].role == Argument::parameter) continue;
        SCOPED_TRACE(workload.name + " " + std::to_string(result) + " " + std::to_string(other));
        std::vector<Tensor> tensors(trial.tensors().begin(), trial.tensors().end());
        const Tensor old = tensors[result];
        const Dims dense = old.strides();
        std::vector<int64_t> strides(dense.begin(), dense.end());
        if (other == result) strides.back() = 0;
        auto* const place = static_cast<std::byte*>(tensors[other].c_tensor()->data);
        tensors[result] = {{place + (other == result ? 0 : 4), old.type()}, old.shape(), strides};
        expect_error("overlap", [&] { layer(tensors, {}); });
      }
    }
    EXPECT_EQ(trial.take_results(), before) << workload.name;
  }
}

// A huge image is made of bands, each of which is some rows or one sample of the batch. Three bands
// have values, and the others hold zeros, which take no memory. So a small tensor with the same
// three bands tells what every band of the result must be.
class HugeTensors : public testing::TestWithParam<std::tuple<size_t, bool>> {
 protected:
  static constexpr int64_t kRows = 12;
  static constexpr int64_t kWidth = 60;
  static constexpr int64_t kBand = 16 * kRows * kWidth;
  static constexpr int64_t kMiddle = (int64_t{1} << 31) / kBand;  // Element 2^31 lies in it.

  struct Bands {
    Bands(size_t index, bool tall, const std::array<int64_t, 3>& filled) {
      const int64_t count = filled.back() + 1;
      const Workload workload = tall ? workloads(1, count * kRows, kWidth)[index]
                                     : workloads(count, kRows, kWidth)[index];
      const Trial values(workloads(3, kRows, kWidth)[index]);
      for (size_t i = 0; i < workload.arguments.size(); ++i) {
        const Argument& argument = workload.arguments[i];
        const int64_t size = element_bytes(argument.type);
        const int64_t bytes = static_cast<int64_t>(argument.shape.product()) * size;
        std::byte* const data = pages.emplace_back(std::make_unique<Pages>(bytes))->data();
        madvise(data, bytes, MADV_HUGEPAGE);
        tensors.push_back({{data, argument.type}, argument.shape, Layout::channels_last});
        const auto* given = static_cast<const std::byte*>(values.tensors()[i].c_tensor()->data);
        if (argument.written) {
          std::memset(data, 0x55, bytes);
        } else if (argument.role == Argument::parameter) {
          std::memcpy(data, given, bytes);
        } else {
          for (const int64_t band : filled) {
            std::memcpy(data + band * kBand * size, given, kBand * size);
            given += kBand * size;
          }
        }
      }
      workload.make_layer(tensors)(tensors, {});
    }

    std::vector<std::unique_ptr<Pages>> pages;
    std::vector<Tensor> tensors;
  };
};

TEST_P(HugeTensors, DISABLED_HaveOver2To31Elements) {
  const auto [index, tall] = GetParam();
  const Workload workload = workloads()[index];
  const std::array<int64_t, 3> filled{0, kMiddle, kMiddle + 400};
  const Bands small(index, tall, {0, 4, 8});
  const Bands huge(index, tall, filled);
  for (size_t i = 0; i < workload.arguments.size(); ++i) {
    const Argument& argument = workload.arguments[i];
    if (!argument.written) continue;
    const bool is_image = argument.role == Argument::image;
    const int64_t size = element_bytes(argument.type);
    const int64_t bytes =
        size * (is_image ? kBand : static_cast<int64_t>(argument.shape.product()));
    for (int64_t band = 0; band <= (is_image ? filled.back() : 0); ++band) {
      int64_t twin = 2;  // This band of the small tensor is far from any values.
      for (int64_t n = 0; n < 3; ++n) {
        if (std::abs(band - filled[n]) <= 1) twin = 4 * n + band - filled[n];
      }
      const std::byte* const got = huge.pages[i]->data() + band * bytes;
      const std::byte* const wanted = small.pages[i]->data() + twin * bytes;
      if (std::memcmp(got, wanted, bytes) == 0) continue;
      for (int64_t at = 0; at < bytes; at += size) {
        ASSERT_NEAR(value_at(got + at, argument.type), value_at(wanted + at, argument.type),
                    workload.tolerance)
            << "band " << band << ", byte " << at;
      }
    }
  }
}

// The networks come last among the workloads.
size_t layer_count() { return std::ranges::count(workloads(), false, &Workload::is_network); }

INSTANTIATE_TEST_SUITE_P(, HugeTensors,
                         testing::Combine(testing::Range<size_t>(0, layer_count()),
                                          testing::Bool()),
                         [](const auto& test) {
                           return workloads()[std::get<0>(test.param)].name +
                                  (std::get<1>(test.param) ? "_tall" : "_batch");
                         });

}  // namespace
}  // namespace tilefold
