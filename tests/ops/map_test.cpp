// Maps against the post-ops' formulas, and against themselves on dense tensors.
#include "ops/map/map.hpp"

#include <set>

#include "jit/kernel.hpp"
#include "kernels/common/epilogue.hpp"
#include "ops/conv/layer.hpp"
#include "reference/post_ops.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/trial_tensors.hpp"

namespace tilefold::impl::map {
namespace {

struct MapTrial {
  std::vector<PostOpSetting> post_ops;
  Tensor output;
  std::vector<Tensor> sources;  // The input, and then the operands.
  int workers = 1;
  int64_t in_place = -1;  // The source that the output overwrites, if any.

  // `plans` receives the name of the plan that ran.
  std::string fault(const Target& target, std::set<std::string>& plans) const {
    TrialTensors tensors;
    std::vector<TrialTensors::Pair*> pairs;
    std::vector<Tensor> laid;
    std::vector<Tensor> dense;
    for (const Tensor& source : sources) {
      pairs.push_back(&tensors.add(source, 1000, 0.003F));
      laid.push_back(pairs.back()->laid.tensor());
      dense.push_back(pairs.back()->dense());
    }
    TrialTensors::Pair& result = in_place < 0 ? tensors.add_result(output) : *pairs[in_place];
    std::vector<float> plain(result.values.size());

    const Map map(post_ops, {target, {}});
    map.run({.input = dense[0],
             .output = Tensor::dense(plain.data(), output.shape),
             .operands = std::span(dense).subspan(1)});
    const Call call{.input = laid[0],
                    .output = result.laid.tensor(),
                    .operands = std::span(laid).subspan(1),
                    .resources = workers_in_turn(workers)};
    map.run(call);
    plans.insert(map.explain(call).plan.name);

    for (size_t i = 0; i < plain.size(); i += 1 + plain.size() / 200) {
      auto next = pairs.begin();
      auto want = reference::Expected::around((*next)->values[i]);
      for (const PostOpSetting& op : post_ops) {
        want = reference::apply_post_op({int32_t(op.kind), op.alpha, op.beta}, want,
                                        takes_operand(op.kind) ? (*++next)->values[i] : 0);
      }
      if (!want.admits(plain[i])) return concat("element ", i, " is not ", want.value);
    }
    result.values = plain;
    return difference_from_twin(result);
  }
};

MapTrial draw_map(int64_t most_elements, int64_t most_post_ops) {
  Shape shape{int(draw(0, kMaxRank))};
  std::fill_n(shape.extents.begin(), shape.rank, 1);
  const int64_t first = draw(0, kMaxRank);
  for (int i = 0; i < shape.rank; ++i) {
    const int64_t room = most_elements / shape.elements();
    shape.extents[(first + i) % shape.rank] =
        draw(1, std::min(room, draw_from<int64_t>({3, 9, 40, 300, room})));
  }
  MapTrial trial{draw_call_post_ops(most_post_ops), draw_layout(shape, true), {}, int(draw(1, 3))};
  const auto operands = std::ranges::count_if(trial.post_ops, takes_operand, &PostOpSetting::kind);
  if (one_in(4)) trial.in_place = draw(0, operands);
  for (int64_t i = 0; i <= operands; ++i) {
    const bool is_alike = i == trial.in_place || one_in(3);
    trial.sources.push_back(is_alike ? trial.output : draw_layout(shape, false));
  }
  return trial;
}

using Maps = BackendTest;
ON_ALL_BACKENDS(Maps);

TEST_P(Maps, MatchTheFormulasWithTheSameBitsInAnyLayout) {
  std::set<std::string> plans;
  check_property(is_native() ? 200 : 100,
                 [&] { return draw_map(400, one_in(10) ? 12 : 3).fault(GetParam(), plans); });
  if (is_native()) check_property(20, [&] { return draw_map(70000, 2).fault(GetParam(), plans); });
  for (const char* name : {"map", "map staged", "map joined staged"}) {
    EXPECT_TRUE(plans.contains(name) || !has_all_cases()) << name;
  }
}

TEST_P(Maps, FillVectorsWithAnImageOfThreeChannels) {
  const Shape shape{4, {2, 3, is_native() ? 75 : 5, 77}};
  const Tensor image = Tensor::dense(nullptr, shape, 1);
  const Tensor for_each_channel{nullptr, shape, {3, 1, 0, 0}};
  std::set<std::string> plans;
  for (const Tensor& input : {image, Tensor::dense(nullptr, shape)}) {
    const MapTrial trial{{{PostOpKind::sub}}, image, {input, for_each_channel}};
    EXPECT_EQ(trial.fault(GetParam(), plans), "");
  }
  EXPECT_EQ(plans, std::set<std::string>{"map joined staged"});
}

TEST_P(Maps, GiveTheBitsOfAConvolutionsPostOps) {
  const Cpu cpu{GetParam(), {}};
  const Shape shape{3, {1, 1, 37}};
  float one = 1;
  TrialTensors tensors;
  const Tensor input = tensors.add(Tensor::dense(nullptr, shape), 1000, 0.007F).dense();
  for (const auto& row : tilefold::detail::kPostOpTable) {
    if (takes_operand(row.kind) || row.kind == PostOpKind::sum) continue;
    const std::vector<PostOpSetting> post_ops{{row.kind, 0.7F, 1.3F}};
    std::array<uint32_t, 37> mapped{};
    std::array<uint32_t, 37> fused{};
    Map(post_ops, cpu).run({.input = input, .output = Tensor::dense(mapped.data(), shape)});
    conv::Layer(Tensor::dense(&one, {3, {1, 1, 1}}), {}, {.post_ops = post_ops}, cpu)
        .run({.input = input, .output = Tensor::dense(fused.data(), shape)});
    EXPECT_EQ(mapped, fused) << row.name;
  }
}

// Generating code needs no such CPU.
TEST(Epilogue, HasRegistersForEveryFormulaInEveryTile) {
  for (const Target& target : generable({kAvx2, kAvx512, kNeon})) {
    for (const auto& row : tilefold::detail::kPostOpTable) {
      for (const float beta : {0.5F, -0.5F, 3.F, 5.F, 0.3F}) {
        if (beta != 0.3F && row.kind != PostOpKind::pow) continue;
        for (const int columns : {1, 2, 3, 4, 5, 6, 12}) {
          jit::Builder k(target);
          std::vector<jit::Vec> sums(columns);
          for (jit::Vec& sum : sums) sum = k.variable(0.F);
          finish_tile(k, {{{row.kind, 2, beta}}, {{.column = 8}}},
                      {1, columns, std::min(7, k.lanes() - 1)}, {}, sums);
          EXPECT_NO_THROW(jit::Code{k}) << row.name << " on " << columns;
        }
      }
    }
  }
}

TEST(Map, RefusesWhatDoesNotFit) {
  std::array<float, 12> memory{};
  const Tensor input = Tensor::dense(memory.data(), {1, {4}});
  const Tensor output = Tensor::dense(&memory[4], {1, {4}});
  const Tensor shifted = Tensor::dense(&memory[6], {1, {4}});
  const Tensor shorter = Tensor::dense(&memory[8], {1, {3}});
  const std::vector<PostOpSetting> add{{PostOpKind::add}};
  const Map map(add, {});
  EXPECT_THROW(map.run({.input = input, .output = output}), InvalidArgument);
  for (const Tensor& operand : {shifted, shorter}) {
    EXPECT_THROW(map.run({.input = input, .output = output, .operands = {&operand, 1}}),
                 InvalidArgument);
  }
  EXPECT_THROW(Map(std::vector<PostOpSetting>{{PostOpKind::sum}}, {}), InvalidArgument);
  const Tensor empty = Tensor::dense(nullptr, {2, {3, 0}});
  EXPECT_NO_THROW(map.run({.input = empty, .output = empty, .operands = {&empty, 1}}));
}

}  // namespace
}  // namespace tilefold::impl::map
