#include "ops/conv/output_stage.hpp"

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
                         const Target& target, ScratchLayout& layout, bool aligned)
    : post_ops_(problem.post_ops),
      integer_sums_(problem.is_int8()),
      steps_(problem.elements_of(Point{1, 1, 1, 1})) {
  const Point extents = problem.elements_of(block);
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
    const RunStrides caller = route.caller.runs();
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
    const Strides& strides = route.slot ? staged_ : route.caller;
    epilogue.tensors.push_back({strides.pixel[row_axis] * steps_[row_axis],
                                strides.pixel[kWidth] * steps_[kWidth],
                                strides.channel / strides.block, route.caller.type});
  }
  return epilogue;
}

void* OutputStage::staged(const Route& route, const OutputBlock& block, const Point& pixel) const {
  int64_t offset = 0;
  for (int axis = 0; axis < kAxes; ++axis) {
    offset += (pixel[axis] - block.box[axis].begin) * staged_.pixel[axis];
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

void OutputStage::open(const OutputBlock& block) const {
  for (size_t i = 0; i < routes_.size(); ++i) {
    const Route& route = routes_[i];
    if (!route.slot || !route.fetch) continue;
    const Copier& fetch = (*route.fetch)[block.channels.size()];

    for_each_row(block.box, kEveryPlane, [&](const Point& row) {
      fetch(route.caller.at(block.pointers.tensors[i], row, block.channels.begin),
            staged(route, block, row), block.box[kWidth].size(), block.box[kHeight].size(),
            block.channels.begin);
    });
  }
}

void OutputStage::close(const OutputBlock& block) const {
  const Route& route = routes_[0];
  if (!route.slot) return;
  const Copier& deliver = deliver_[block.channels.size()];

  for_each_row(block.box, kEveryPlane, [&](const Point& row) {
    deliver(staged(route, block, row),
            route.caller.at(block.pointers.tensors[0], row, block.channels.begin),
            block.box[kWidth].size(), block.box[kHeight].size(), block.channels.begin);
  });
}

}  // namespace tilefold::impl::conv
