#include "ops/core/output_stage.hpp"

#include <algorithm>

namespace tilefold::impl::conv {
namespace {

bool needs_staging(const Strides& tensor) {
  return tensor.block > 1 || (tensor.channel != 1 && tensor.channel != 0);
}

}  // namespace

int64_t OutputStage::staged_tensors(const Problem& problem) {
  return std::ranges::count_if(problem.tensors, needs_staging);
}

OutputStage::OutputStage(const Problem& problem, const Panels& panels, const Point& block,
                         const Target& target, ScratchLayout& layout, bool aligned,
                         const std::optional<Point>& every)
    : post_ops_(problem.post_ops),
      integer_sums_(problem.is_int8()),
      every_(every.value_or(kEveryRow)),
      steps_(every ? kEveryRow : problem.elements_of(kEveryRow)) {
  const Point extents = every ? block : problem.elements_of(block);
  staged_ = Strides::dense(extents, panels.widest());
  const bool reads_output = std::ranges::count(post_ops_, PostOpKind::sum, &PostOp::kind) > 0;
  const int64_t usual_pixels = extents[kWidth];
  const auto copiers = [&](RunStrides from, RunStrides to) {
    return BySize<Copier>(panels.run, panels.size, [&](int64_t channels) {
      return Copier(target, channels, from, to, usual_pixels);
    });
  };
  for (size_t i = 0; i < problem.tensors.size(); ++i) {
    Route& route = routes_.emplace_back(Route{problem.tensors[i]});
    if (!needs_staging(route.caller) || (aligned && has_vector_blocks(route.caller, target))) {
      continue;
    }
    const Type type = route.caller.type;
    route.slot =
        layout.add<std::byte>(capped_product(volume(extents), panels.widest()) * size_of(type));
    const RunStrides caller = route.caller.of_every(every_).runs();
    const RunStrides staged{panels.widest(), 1, staged_.pixel[kHeight], type};
    if (i > 0 || reads_output) route.fetch = copiers(caller, staged);
    if (i == 0) deliver_ = copiers(staged, caller);
  }
}

bool OutputStage::stages() const {
  return std::ranges::any_of(routes_, [](const Route& route) { return route.slot.has_value(); });
}

Epilogue OutputStage::epilogue(int row_axis) const {
  Epilogue epilogue{post_ops_, {}, integer_sums_};
  for (const Route& route : routes_) {
    const Strides strides = (route.slot ? staged_ : route.caller.of_every(every_)).of_every(steps_);
    epilogue.tensors.push_back({strides.pixel[row_axis], strides.pixel[kWidth],
                                strides.channel / strides.block, route.caller.type,
                                strides.pixel[kDepth]});
  }
  return epilogue;
}

void* OutputStage::staged(const Route& route, const OutputBlock& block, const Point& pixel) const {
  int64_t offset = 0;
  for (int axis = 0; axis < kAxes; ++axis) {
    offset += quotient(pixel[axis] - block.box[axis].begin, every_[axis]) * staged_.pixel[axis];
  }
  return route.slot.value_or(Slot<std::byte>{}).in(block.scratch) +
         offset * size_of(route.caller.type);
}

void OutputStage::locate(const OutputBlock& block, const Point& pixel,
                         TensorPointers& pointers) const {
  for (size_t i = 0; i < routes_.size(); ++i) {
    const Route& route = routes_[i];
    pointers[i] = route.slot
                      ? staged(route, block, pixel)
                      : route.caller.at(block.pointers.tensors[i], pixel, block.channels.begin);
  }
}

// Calls copy(the caller's plane, the staged one).
template <class Copy>
void OutputStage::for_each_plane(const Route& route, const OutputBlock& block, void* tensor,
                                 const Copy& copy) const {
  for_each_row(at_origin(block.box), kEveryPlane, [&](Point pixel) {
    for (int i = 0; i < kAxes; ++i) pixel[i] = block.box[i].begin + pixel[i] * every_[i];
    copy(route.caller.at(tensor, pixel, block.channels.begin), staged(route, block, pixel));
  });
}

void OutputStage::open(const OutputBlock& block) const {
  for (size_t i = 0; i < routes_.size(); ++i) {
    const Route& route = routes_[i];
    if (!route.slot || !route.fetch) continue;
    const Copier& fetch = (*route.fetch)[block.channels.size()];
    for_each_plane(route, block, block.pointers.tensors[i], [&](void* theirs, void* ours) {
      fetch(theirs, ours, block.box[kWidth].size(), block.box[kHeight].size(),
            block.channels.begin);
    });
  }
}

void OutputStage::close(const OutputBlock& block) const {
  if (!routes_[0].slot) return;
  const Copier& deliver = deliver_[block.channels.size()];
  for_each_plane(routes_[0], block, block.pointers.tensors[0], [&](void* theirs, void* ours) {
    deliver(ours, theirs, block.box[kWidth].size(), block.box[kHeight].size(),
            block.channels.begin);
  });
}

}  // namespace tilefold::impl::conv
