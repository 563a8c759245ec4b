#include "network/pipeline/cut.hpp"

#include <numeric>

namespace tilefold::impl::network {
namespace {

constexpr int64_t kLongestPeriod = 1 << 16;
constexpr Range kNothing{kHuge, -kHuge};

// Calls visit(an earlier stage, whether it makes the input) for those that this one reads.
template <class Visit>
void for_each_source(std::span<const Stage> stages, int64_t index, const Visit& visit) {
  if (stages[index].input_from <= index) visit(index - stages[index].input_from, true);
  for (const int64_t from : stages[index].operands_from) {
    if (from <= index) visit(index - from, false);
  }
}

// Goes from the last stage to the first, and gives span_for(stage, the outputs that are wanted).
template <class SpanFor>
std::vector<Span> work_back(std::span<const Stage> stages, Range last, const SpanFor& span_for) {
  std::vector<Span> spans(stages.size());
  std::vector wanted(stages.size(), kNothing);
  wanted.back() = last;
  for (int64_t index = std::ssize(stages) - 1; index >= 0; --index) {
    const Span& span = spans[index] = span_for(index, wanted[index]);
    for_each_source(stages, index, [&](int64_t source, bool is_input) {
      const Range read = is_input ? span.input : span.computed;
      Range& all = wanted[source];
      all = {std::min(all.begin, read.begin), std::max(all.end, read.end)};
    });
  }
  return spans;
}

Range in_granules(Range range, int64_t granule) {
  return {range.begin - range.begin % granule, round_up(range.end, granule)};
}

// Gives each stage's steps, unless two readers of a value advance at different rates.
std::optional<std::vector<int64_t>> steps_of(std::span<const Stage> stages, int axis) {
  std::vector<int64_t> periods;
  for (int64_t index = 0; index < std::ssize(stages); ++index) {
    const Axis& along = stages[index].axes[axis];
    int64_t positions = stages[index].granule(axis) / along.phases;
    for_each_source(stages, index, [&](int64_t source, bool is_input) {
      const int64_t rate = is_input ? along.stride : along.phases;
      const int64_t least = periods[source] / std::gcd(periods[source], rate);
      positions = std::lcm(std::min(positions, kLongestPeriod), least);
    });
    periods.push_back(positions * along.phases);
    if (periods.back() >= kLongestPeriod) return std::nullopt;
  }
  std::vector<int64_t> steps(stages.size());
  steps.back() = periods.back();
  bool agree = true;
  for (int64_t index = std::ssize(stages) - 1; index >= 0 && agree; --index) {
    const Axis& along = stages[index].axes[axis];
    for_each_source(stages, index, [&](int64_t source, bool is_input) {
      const int64_t step = is_input ? steps[index] / along.phases * along.stride : steps[index];
      agree = agree && step < kLongestPeriod && (steps[source] == 0 || steps[source] == step);
      steps[source] = step;
    });
  }
  return agree ? std::optional(steps) : std::nullopt;
}

}  // namespace

std::optional<Period> period_of(std::span<const Stage> stages, int axis) {
  if (stages.back().axes[axis].elements() == 1) return std::nullopt;
  const auto steps = steps_of(stages, axis);
  if (!steps) return std::nullopt;
  // This is a block in the middle of an endless axis.
  const int64_t start = steps->back() << 28;
  const auto endless = [&](int64_t index, Range wanted) {
    const Range outputs = in_granules(wanted, stages[index].granule(axis));
    return Span{outputs, outputs, stages[index].inputs_of(axis, outputs)};
  };
  Period period{*steps, {}};
  for (const Span& span : work_back(stages, {start, start + steps->back()}, endless)) {
    const Axis& along = stages[period.halos.size()].axes[axis];
    const int64_t step = period.steps[period.halos.size()];
    period.halos.push_back(span.held.size() - step);
    period.reach =
        std::max(period.reach, ceil_div(span.input.size(), step / along.phases * along.stride) - 1);
  }
  return period;
}

Cut::Cut(std::span<const Stage> stages, int axis, int64_t block)
    : stages_(stages),
      axis_(axis),
      block_(block),
      count_(ceil_div(stages.back().axes[axis].elements(), block)),
      steps_(stages.size()) {
  if (count_ == 1) return;
  steps_ = steps_of(stages, axis).value();  // NOLINT(bugprone-unchecked-optional-access)
  const int64_t periods = block / steps_.back();
  for (int64_t& step : steps_) step *= periods;
  int64_t first = 1;
  while (first + 1 < count_ && !is_like_next(first)) ++first;
  int64_t last = count_ - 1;
  while (last > first && !is_like_next(last - 1)) --last;
  inner_ = {first, last + 1};
}

std::vector<Span> Cut::spans(int64_t index, bool rolls) const {
  const std::vector<Span> before = rolls ? spans(index - 1, false) : std::vector<Span>();
  const auto span_for = [&](int64_t number, Range wanted) {
    const Stage& stage = stages_[number];
    const Axis& along = stage.axes[axis_];
    Range tiles = in_granules(wanted, stage.granule(axis_));
    if (rolls) tiles.begin = round_up(before[number].held.end, stage.granule(axis_));
    const Range computed{std::min(tiles.begin, along.elements()),
                         std::min(tiles.end, along.elements())};
    const Range read = stage.inputs_of(axis_, tiles);
    // The last outputs also answer for any inputs that no window reads.
    const int64_t end = computed.end == along.elements() ? along.input : read.end;
    return Span{computed,
                {std::min(wanted.begin, computed.begin), computed.end},
                {std::clamp<int64_t>(read.begin, 0, along.input), std::min(end, along.input)}};
  };
  return work_back(stages_, nth_block(stages_.back().axes[axis_].elements(), block_, index),
                   span_for);
}

bool Cut::is_like_next(int64_t index) const {
  for (const bool rolls : {false, true}) {
    std::vector<Span> next = spans(index, rolls);
    for (size_t i = 0; i < next.size(); ++i) {
      const auto [computed, held, input] = next[i];
      next[i] = {shifted(computed, steps_[i]), shifted(held, steps_[i]),
                 shifted(input, input_step(i))};
    }
    if (next != spans(index + 1, rolls)) return false;
  }
  return true;
}

}  // namespace tilefold::impl::network
