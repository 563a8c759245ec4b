#include "cli/ops/core/truth.hpp"

namespace tilefold::cli {

std::vector<ReferencePostOp> reference_post_ops(const Problem& problem, const Data& data) {
  std::vector<ReferencePostOp> post_ops;
  for (size_t i = 0; i < problem.post_ops.size(); ++i) {
    const PostOpSpec& op = problem.post_ops[i];
    const Array& other =
        op.kind == TILEFOLD_POST_SUM ? data.old_output : data.parameters.operands[i];
    post_ops.push_back({op.kind, op.alpha, op.beta, other.view(), op.zero_point});
  }
  return post_ops;
}

}  // namespace tilefold::cli
