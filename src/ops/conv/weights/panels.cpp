#include "ops/conv/weights/panels.hpp"

namespace tilefold::impl::conv {

Panels::Panels(const Problem& problem, const Cpu& cpu)
    : kind(&choose_kind(problem, cpu.target)),
      channels(problem.output_channels()),
      group_inputs(problem.group_inputs),
      group_outputs(problem.group_outputs),
      lanes(cpu.target.lanes),
      row_taps(problem.axes[kWidth].taps_in_phase()),
      run(kind->spans_groups ? channels : group_outputs) {
  kind->cut(*this, problem, cpu);
  per_run = ceil_div(run, size);
  compensates = has_bytes(product) &&
                (problem.has_input_zero_points || problem.input.type != byte_type(product) ||
                 (extra_rows > 0 && problem.is_padded()));
}

void Panels::fill_words(Product new_product) {
  product = new_product;
  in_word = product == Product::f32 ? 1 : has_bytes(product) ? 4 : 2;
  group_words = ceil_div(group_inputs, in_word);
}

Panels Panels::for_winograd() const {
  if (!kind->has_one_group_in_lanes()) return *this;  // Winograd never takes such panels.
  Panels panels = *this;
  panels.kind = &gemm_kind();
  panels.fill_words(is_integer(product) ? Product::s16 : Product::f32);
  panels.joins_taps = panels.compensates = false;
  return panels;
}

Panel Panels::operator[](int64_t index) const {
  const int64_t runs_before = quotient(index, per_run);
  const int64_t place = index - runs_before * per_run;
  const Range within = nth_block(run, size, place);
  const Range outputs{runs_before * run + within.begin, runs_before * run + within.end};
  const Range groups = !kind->spans_groups
                           ? Range{runs_before, runs_before + 1}
                           : Range{outputs.begin / group_outputs, outputs.end / group_outputs};
  return {outputs,
          {groups.begin * group_inputs, groups.end * group_inputs},
          width_of(outputs.size()),
          runs_before * run_width() + place * widest()};
}

}  // namespace tilefold::impl::conv
