// Matrix multiplication against its formula, and against itself on dense tensors.
#include "ops/matmul/matmul.hpp"

#include <set>

#include "reference/post_ops.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/trial_tensors.hpp"

namespace tilefold::impl::matmul {
namespace {

Tensor dense_matrix(int64_t rows, int64_t columns, float* data = nullptr) {
  return Tensor::dense(data, {2, {rows, columns}});
}

struct ProductTrial {
  Tensor left;
  Tensor right;
  Tensor output;
  std::vector<PostOpSetting> post_ops{};
  std::vector<Tensor> operands{};
  int workers = 1;
  int64_t l2_bytes = 16 << 10;  // Small products are then cut into blocks too.

  // `plans` receives the name of the plan that ran.
  std::string fault(const Target& target, std::set<std::string>& plans) const {
    TrialTensors tensors;
    TrialTensors::Pair& a = tensors.add(left, 1000, 0.001F);
    TrialTensors::Pair& b = tensors.add(right, 1000, 0.001F);
    TrialTensors::Pair& c = tensors.add_result(output);
    std::vector<Tensor> laid;
    std::vector<Tensor> dense;
    for (const Tensor& operand : operands) {
      TrialTensors::Pair& pair = tensors.add(operand, 1000, 0.003F);
      laid.push_back(pair.laid.tensor());
      dense.push_back(pair.dense());
    }
    Matmul(post_ops, {target, {}})
        .run({.input = a.dense(), .output = c.dense(), .weights = b.dense(), .operands = dense});
    const Matmul matmul(post_ops, {target, {.l2_bytes = l2_bytes}});
    const Call call{.input = a.laid.tensor(),
                    .output = c.laid.tensor(),
                    .weights = b.laid.tensor(),
                    .operands = laid,
                    .resources = workers_in_turn(workers)};
    matmul.run(call);
    plans.insert(matmul.explain(call).plan.name);

    for (int64_t i = 0; i < std::ssize(c.values); i += 1 + std::ssize(c.values) / 150) {
      reference::Expected want = sum_at(i, a.values, b.values);
      auto next = dense.begin();
      for (const PostOpSetting& op : post_ops) {
        const float y = takes_operand(op.kind) ? static_cast<const float*>(next++->data)[i] : 0;
        want = reference::apply_post_op({int32_t(op.kind), op.alpha, op.beta}, want, y);
      }
      if (!want.admits(c.values[i])) return concat("element ", i, " is not ", want.value);
    }
    return difference_from_twin(c);
  }

  reference::Expected sum_at(int64_t index, const std::vector<float>& a,
                             const std::vector<float>& b) const {
    const int rank = output.shape.rank;
    const int64_t depth = left.shape[rank - 1];
    const int64_t columns = output.shape[rank - 1];
    const int64_t row = index / columns;
    const int64_t item = row / output.shape[rank - 2];
    double sum = 0;
    double size = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const double term =
          double{a[row * depth + k]} * b[(item * depth + k) * columns + index % columns];
      sum += term;
      size += std::abs(term);
    }
    return reference::Expected::around(sum, 1e-6 * size);
  }
};

ProductTrial draw_product(int64_t rows, int64_t depth, int64_t columns, int most_rank) {
  Shape shape{int(draw(2, most_rank))};
  for (int axis = 0; axis < shape.rank - 2; ++axis) shape.extents[axis] = draw(1, 2);
  const auto draw_matrices = [&](int64_t height, int64_t width, bool is_written) {
    shape.extents[shape.rank - 2] = height;
    shape.extents[shape.rank - 1] = width;
    return draw_layout(shape, is_written);
  };
  ProductTrial trial{draw_matrices(rows, depth, false), draw_matrices(depth, columns, false),
                     draw_matrices(rows, columns, true), draw_call_post_ops(2)};
  for (const PostOpSetting& op : trial.post_ops) {
    if (takes_operand(op.kind)) trial.operands.push_back(draw_matrices(rows, columns, false));
  }
  trial.workers = int(draw(1, 3));
  return trial;
}

using Matmuls = BackendTest;
ON_ALL_BACKENDS(Matmuls);

TEST_P(Matmuls, MatchTheFormulaWithTheSameBitsInAnyLayout) {
  std::set<std::string> plans;
  const auto up_to = [](int64_t most) { return draw(1, one_in(3) ? 3 : most); };
  check_property(is_native() ? 120 : 50, [&] {
    return draw_product(up_to(18), up_to(14), up_to(36), kMaxRank).fault(GetParam(), plans);
  });
  for (const char* name : {"gemm", "gemm staged", "gemm transposed"}) {
    EXPECT_TRUE(plans.contains(name) || !has_all_cases()) << name;
  }
  if (!is_native()) return;
  check_property(20, [&] {
    return draw_product(up_to(150), up_to(100), up_to(200), 3).fault(GetParam(), plans);
  });
  check_property(10, [&] {
    return draw_product(up_to(30), draw(1025, 1700), up_to(40), 2).fault(GetParam(), plans);
  });
}

TEST_P(Matmuls, TakeLongSumsInPartsForSeveralBlocks) {
  const int64_t rows = is_native() ? 400 : 2;
  ProductTrial trial{dense_matrix(rows, 1030), dense_matrix(1030, 70), dense_matrix(rows, 70)};
  trial.l2_bytes = 256 << 10;
  trial.workers = 2;
  std::set<std::string> plans;
  EXPECT_EQ(trial.fault(GetParam(), plans), "");
  EXPECT_EQ(plans, std::set<std::string>{"gemm in parts"});
}

// Gives the sum of so many products of a and b.
float repeated_product(const Target& target, int64_t depth, float a, float b) {
  float sum = -1;
  Matmul({}, {target, {}})
      .run({.input = {&a, {2, {1, depth}}},
            .output = dense_matrix(1, 1, &sum),
            .weights = Tensor{&b, {2, {depth, 1}}}});
  return sum;
}

TEST_P(Matmuls, AreAccurateForEqualTermsOfAnyNumber) {
  for (const int64_t depth : {0, 1, 1024, is_native() ? 3000000 : 20000}) {
    const double want = double{0.1F} * double(depth);
    EXPECT_NEAR(repeated_product(GetParam(), depth, 0.1F, 1), want, 1e-5 * want) << depth;
  }
}

TEST_P(Matmuls, KeepProductsThatAreDenormal) {
  for (const auto& [a, b] : {std::pair{0x1p-65F, 0x1p-65F}, {0x1p-125F, 0x1p-5F}}) {
    EXPECT_EQ(repeated_product(GetParam(), 64, a, b), 0x1p-124F);
    EXPECT_EQ(repeated_product(GetParam(), 64, b, a), 0x1p-124F);
  }
}

TEST_P(Matmuls, PassInfinityAndNanOn) {
  for (const int64_t depth : {3, 1100}) {
    EXPECT_EQ(repeated_product(GetParam(), depth, -INFINITY, 2), -INFINITY);
    EXPECT_TRUE(std::isnan(repeated_product(GetParam(), depth, 0, INFINITY)));
  }
}

TEST(Matmul, RefusesShapesThatDoNotFit) {
  const auto plan = [](const Tensor& right, const Tensor& output) {
    Matmul({}, {}).plan_for({.input = dense_matrix(2, 3), .output = output, .weights = right});
  };
  EXPECT_THROW(plan(dense_matrix(4, 5), dense_matrix(2, 5)), InvalidArgument);
  EXPECT_THROW(plan(dense_matrix(3, 5), dense_matrix(5, 2)), InvalidArgument);
  EXPECT_NO_THROW(plan(dense_matrix(3, 0), dense_matrix(2, 0)));
}

}  // namespace
}  // namespace tilefold::impl::matmul
