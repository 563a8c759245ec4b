#include "network/pipeline/parts.hpp"

namespace tilefold::impl::network {
namespace {

Box box_of(const std::array<std::vector<Span>, kAxes>& spans, size_t stage, Range Span::*range) {
  Box box;
  for (int axis = 0; axis < kAxes; ++axis) box[axis] = spans[axis][stage].*range;
  return box;
}

// Gives a box of a view whose first pixel is `corner`.
View cropped(View view, const Box& box, const Point& corner = {}) {
  for (int axis = 0; axis < view.shape().rank; ++axis) {
    if (axis == 1) continue;
    const int along = problem_axis(view.shape().rank, axis);
    view = view.sliced(axis, {box[along].begin - corner[along], box[along].size()});
  }
  return view;
}

Axis axis_of_part(Axis axis, const Span& span) {
  const int64_t first = span.computed.begin / axis.phases;
  axis.padding += (span.input.begin - first * axis.stride) * axis.phases;
  axis.input = span.input.size();
  axis.output = ceil_div(span.computed.size(), axis.phases);
  axis.short_phases = axis.output * axis.phases - span.computed.size();
  return axis;
}

}  // namespace

// Calls visit(its number, its spans) for each kind of block that these workers can meet.
template <class Visit>
void Parts::for_each_kind(int workers, const Visit& visit) const {
  for (int64_t number = 0; number < 2 * volume(kinds_); ++number) {
    const Point kind = unravel(number / 2, kinds_);
    const bool rolls = number % 2 == 1;
    if (can_roll(kind) ? !rolls && workers == 1 : rolls) continue;
    Spans spans;
    for (int axis = 0; axis < kAxes; ++axis) {
      const Cut& cut = cuts_[axis];
      spans[axis] = cut.spans(cut.first_of_kind(kind[axis]), rolls && axis == rolling_);
    }
    visit(number, spans);
  }
}

Parts::Parts(std::span<const Stage> stages, const Point& block, int workers)
    : stages_(stages), rolling_(rolling_axis(stages)), buffer_bytes_(stages.size()) {
  for (int axis = 0; axis < kAxes; ++axis) {
    cuts_[axis] = Cut(stages, axis, block[axis]);
    counts_[axis] = cuts_[axis].count();
    kinds_[axis] = cuts_[axis].kinds();
  }
  for_each_kind(workers, [&](int64_t /*number*/, const Spans& spans) {
    for (size_t stage = 0; stage + 1 < stages.size(); ++stage) {
      const int64_t bytes = volume(extents_of(box_of(spans, stage, &Span::held))) *
                            pixel_bytes(stages[stage].action.output);
      buffer_bytes_[stage] = std::max(buffer_bytes_[stage], round_up(bytes, kLineBytes));
    }
  });
  by_kind_.resize(2 * volume(kinds_));
  std::unordered_map<std::string, std::shared_ptr<const Plan>> plans;
  for_each_kind(workers, [&](int64_t number, const Spans& spans) {
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      Part& part = by_kind_[number].emplace_back(part_of(spans, stage));
      if (part.action.output.shape().elements() > 0) plan(part, spans, stage, plans);
      plan_bytes_made() += bytes_of(part.action.operands) + bytes_of(part.action.prologue_operands);
    }
    plan_bytes_made() += bytes_of(by_kind_[number]);
  });
  plan_bytes_made() += std::ssize(plans) * kPlanOverheadBytes + bytes_of(by_kind_);
}

Point Parts::place_of(int64_t block) const {
  Point counts = counts_;
  std::swap(counts[rolling_], counts[kWidth]);
  Point place = unravel(block, counts);
  std::swap(place[rolling_], place[kWidth]);
  return place;
}

const std::vector<Part>& Parts::at(const Point& place, bool rolls) const {
  int64_t number = 0;
  for (int axis = 0; axis < kAxes; ++axis)
    number = number * kinds_[axis] + cuts_[axis].kind(place[axis]);
  return by_kind_[2 * number + (rolls ? 1 : 0)];
}

// What a stage holds lies at the end of its buffer. So the rows that the next block keeps are
// always the last, whichever kind this block is.
View Parts::in_buffer(const Spans& spans, size_t stage, const Box& box) const {
  const Box held = box_of(spans, stage, &Span::held);
  View all = cropped(stages_[stage].action.output, held);
  all.offset = buffer_bytes_[stage] - volume(extents_of(held)) * pixel_bytes(all);
  all.tensor = dense(all.shape(), all.tensor.type, channels_last(all.shape().rank));
  return cropped(all, box, corner_of(held));
}

Part Parts::part_of(const Spans& spans, size_t stage) const {
  const Box computed = box_of(spans, stage, &Span::computed);
  Part part{stages_[stage].action, box_of(spans, stage, &Span::input)};
  const auto crop = [&](View& view, const Box& box) {
    view = view.memory == Memory::arena ? in_buffer(spans, view.index, box) : cropped(view, box);
  };
  crop(part.action.input, part.input);
  crop(part.action.output, computed);
  for (View& operand : part.action.operands) crop(operand, computed);
  for (View& operand : part.action.prologue_operands) crop(operand, part.input);
  if (part.action.output.memory == Memory::arena) {
    Box kept = box_of(spans, stage, &Span::held);
    part.kept_place = in_buffer(spans, stage, kept).offset;
    kept[rolling_].end = computed[rolling_].begin;
    part.kept_bytes = volume(extents_of(kept)) * pixel_bytes(part.action.output);
  }
  return part;
}

void Parts::plan(Part& part, const Spans& spans, size_t stage,
                 std::unordered_map<std::string, std::shared_ptr<const Plan>>& plans) const {
  const Stage& whole = stages_[stage];
  std::array<Axis, kAxes> axes;
  for (int axis = 0; axis < kAxes; ++axis)
    axes[axis] = axis_of_part(whole.axes[axis], spans[axis][stage]);
  part.action.with_call(without_data, {}, [&](const Call& call) {
    const Signature key(stage, along(axes, &Axis::padding), whole.layer().plan_key(call));
    std::shared_ptr<const Plan>& plan = plans[key.bytes()];
    if (!plan) plan = whole.layer().plan_part(call, axes, whole.tile);
    part.action.plan = plan;
  });
}

}  // namespace tilefold::impl::network
