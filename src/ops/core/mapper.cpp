#include "ops/core/mapper.hpp"

#include <algorithm>
#include <utility>

namespace tilefold::impl {

PostOpChain chain_with_given_operands(std::span<const PostOpSetting> post_ops) {
  if (std::ssize(post_ops) > kMaxPostOps) {
    refuse("there are ", post_ops.size(), " post-ops, but the most is ", kMaxPostOps);
  }
  PostOpChain chain;
  for (size_t i = 0; i < post_ops.size(); ++i) {
    const std::string name = concat("post-op ", i);
    if (post_ops[i].kind == PostOpKind::sum) refuse(name, " is a sum, which only a layer takes");
    if (post_ops[i].operand) refuse(name, " has an operand, but that must come with the call");
    chain.add(post_ops[i], name, 0);
  }
  return chain;
}

void require_given_operands(const PostOpChain& chain, const Call& call) {
  const auto wanted = std::ranges::count_if(chain.post_ops(), takes_operand, &PostOp::kind);
  if (std::ssize(call.operands) != wanted) {
    refuse("the post-ops take ", wanted, " operands with each call, but this call has ",
           call.operands.size());
  }
  for (size_t i = 0; i < call.operands.size(); ++i) {
    require_unblocked(call.operands[i], concat("operand ", i));
    if (call.operands[i].shape == call.output.shape) continue;
    refuse("operand ", i, " has shape ", call.operands[i].shape,
           ", but it must have the output's shape ", call.output.shape);
  }
}

Mapper::Mapper(const Target& target, const std::vector<PostOp>& post_ops,
               std::vector<Layout> layouts, const Triple& extents, const Triple& tile,
               ScratchLayout& each)
    : input_(layouts.size() - 1),
      joins_axes_(extents[0] < std::max(target.lanes / 2, 4) && tile[1] > 1) {
  Epilogue epilogue{post_ops, {}};
  for (size_t i = 0; i < layouts.size(); ++i) {
    Layout& layout = layouts[i];
    if (extents[0] == 1) layout.strides[0] = i > 0 && layout.strides[1] == 0 ? 0 : 1;
    if (!can_stay(layout, extents[0], i == 0)) {
      layout = add_stage(target, i, layout, extents, tile, each);
    }
    const auto& [first, second, third] = layout.strides;
    epilogue.tensors.push_back(joins_axes_ ? Epilogue::Access{0, third, first, layout.type}
                                           : Epilogue::Access{third, second, first, layout.type});
  }
  const auto generate = [&](int64_t channels) {
    return MapKernel(target, channels, epilogue.tensors[input_], epilogue);
  };
  kernels_.cover(extents[0] * (joins_axes_ ? extents[1] : 1), tile[0] * (joins_axes_ ? tile[1] : 1),
                 generate);
}

bool Mapper::can_stay(const Layout& layout, int64_t first_extent, bool is_output) const {
  const int64_t step = layout.strides[0];
  if (joins_axes_ && layout.strides[1] != step * first_extent) return false;
  return step == 1 || (step == 0 && !is_output);
}

Mapper::Layout Mapper::add_stage(const Target& target, size_t tensor, const Layout& layout,
                                 const Triple& extents, const Triple& tile, ScratchLayout& each) {
  const Layout dense{{1, tile[0], tile[0] * tile[1]}, Type::f32};
  Stage stage{tensor, each.add<float>(tile[0] * tile[1] * tile[2]), each.add<Content>(1)};
  // A transposition needs the tensor's contiguous axis, and is fastest along the longer of its two.
  std::array<int, 3>& axes = stage.axes;
  if (layout.strides[0] != 1) {
    if (layout.strides[2] == 1 && tile[2] > 1) std::swap(axes[1], axes[2]);
    if (layout.strides[axes[1]] == 1 && tile[axes[1]] < tile[0]) std::swap(axes[0], axes[1]);
  }
  const auto runs_of = [&](const Layout& side) {
    return RunStrides{side.strides[axes[1]], side.strides[axes[0]], side.strides[axes[2]],
                      side.type};
  };
  const RunStrides from = runs_of(tensor == 0 ? dense : layout);
  const RunStrides to = runs_of(tensor == 0 ? layout : dense);
  stage.copiers.cover(extents[axes[0]], tile[axes[0]], [&](int64_t channels) {
    return Copier(target, channels, from, to, tile[axes[1]]);
  });
  stages_.push_back(std::move(stage));
  return dense;
}

void Mapper::start(std::byte* own) const {
  for (const Stage& stage : stages_) *stage.content.in(own) = {};
}

void Mapper::operator()(TensorPointers& corners, const Triple& size, std::byte* own) const {
  void* const output = corners[0];
  for (const Stage& stage : stages_) {
    const Content wanted{std::exchange(corners[stage.tensor], stage.values.in(own)), size};
    if (stage.tensor == 0) continue;
    // The input may be the caller's scratch, which has new values for each tile.
    if (std::exchange(*stage.content.in(own), wanted) != wanted || stage.tensor == input_) {
      stage.copy(wanted.corner, stage.values.in(own), size);
    }
  }
  if (joins_axes_) {
    kernels_[size[0] * size[1]](corners[input_], corners.data(), size[2], 1);
  } else {
    kernels_[size[0]](corners[input_], corners.data(), size[1], size[2]);
  }
  if (corners[0] != output) stages_[0].copy(corners[0], output, size);
}

}  // namespace tilefold::impl
