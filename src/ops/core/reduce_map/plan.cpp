// With n stages, a band takes n + 1 passes. Pass p maps by stage p - 1 and folds for stage p, so
// the first only folds and the last only maps.
//
// A band that fits in the cache keeps its values from each pass to the next. In a larger one, each
// pass starts again from the input. A band is one worker's, unless the bands are few and large:
// then all workers share the segments of each.
#include "ops/core/reduce_map/plan.hpp"

#include <algorithm>
#include <vector>

#include "ops/core/reduce_map/bands.hpp"
#include "ops/core/staging.hpp"

namespace tilefold::impl::reduce_map {
namespace {

// Fewer values than this are not worth waking a thread for, or making a task of.
constexpr int64_t kTaskValues = 16 << 10;

int workers_for(const Call& call) {
  return static_cast<int>(std::clamp<int64_t>(call.input.shape.elements() / kTaskValues, 1,
                                              call.resources.executor.workers));
}

// Where a pass reads or writes. The buffer is a worker's own array of f32.
enum Place { kInput, kOutput, kBuffer, kNowhere };

struct RowPass {
  Place from = kInput;
  Place to = kNowhere;
  bool stages_input = false;   // It first copies the input to the buffer.
  bool stages_output = false;  // It ends by copying the buffer to the output.
  int first_map = 0;
  BySize<BySize<PassKernel>> kernels{};  // By rows, and then by columns.
  BySize<StatisticKernel> statistic{};
};

// Copies segments of bands between one of the tensors and the buffer.
class SideStaging {
 public:
  SideStaging(const Bands& bands, const Side& side, const Strides& from, const Strides& to,
              const Target& target)
      : rows_are_channels_(side.rows_are_channels),
        staging_(from, to,
                 {rows_are_channels_ ? ChannelCut{bands.rows, bands.band_rows}
                                     : ChannelCut{bands.columns, kSegment}},
                 rows_are_channels_ ? bands.columns : bands.band_rows, target) {}

  void copy(const void* from, void* to, Range rows, Range columns) const {
    const Range pixels = rows_are_channels_ ? columns : rows;
    staging_.copy(from, to, {1, 1, 1, pixels.size()}, rows_are_channels_ ? rows : columns);
  }

 private:
  bool rows_are_channels_;
  Staging staging_;
};

class ReduceMapPlan final : public Plan {
 public:
  ReduceMapPlan(const Call& call, int axis, std::span<const Stage> stages, const Cpu& cpu)
      : Plan(workers_for(call)),
        bands_(call.input, call.output, axis, cpu.target),
        shares_segments_(!bands_.fits_cache && bands_.segments() > bands_.count()) {
    const Side& input = bands_.input;
    const Side& output = bands_.output;
    lay_out_scratch(std::ssize(stages));
    if (!input.suits(bands_.lane_axis)) {
      stage_in_.emplace(bands_, input, input.strides(), input.strides_for(buffer_grid_),
                        cpu.target);
    }
    if (!output.suits(bands_.lane_axis)) {
      stage_out_.emplace(bands_, output, output.strides_for(buffer_grid_), output.strides(),
                         cpu.target);
    }
    route_passes(static_cast<int>(stages.size()));
    const int64_t bytes =
        call.input.shape.elements() * (size_of(input.grid.type) + size_of(output.grid.type));
    const bool prefetches = bands_.fits_cache && bytes > cpu.l2_bytes;
    for (size_t i = 0; i < passes_.size(); ++i) {
      // The last pass that folds has the most arithmetic, behind which memory can be waited for.
      generate(i, stages, prefetches && i + 1 == stages.size(), cpu.target);
    }
  }

  Explanation explain() const override {
    const char* const lanes = bands_.lane_axis == LaneAxis::columns ? "along rows" : "across rows";
    return {{concat(lanes, stage_in_ || stage_out_ ? " staged" : "",
                    shares_segments_    ? " shared"
                    : bands_.fits_cache ? ""
                                        : " reread"),
             concat(bands_.count(), " bands of ", bands_.band_rows, " x ", bands_.columns)},
            "The layouts and the length of a row decide."};
  }

  // A caller cannot ask how much it needs, so it borrows if the caller's is not enough.
  int64_t scratch_bytes() const override { return 0; }

 private:
  void lay_out_scratch(int64_t stages) {
    const int64_t rows = bands_.band_rows;
    const int64_t columns = bands_.fits_cache ? bands_.columns : std::min(bands_.columns, kSegment);
    const bool along = bands_.lane_axis == LaneAxis::columns;
    buffer_grid_ = along ? Grid{spread_stride(columns), 1} : Grid{1, spread_stride(rows)};
    buffer_ =
        scratch_.each.add<float>(along ? rows * buffer_grid_.row : columns * buffer_grid_.column);
    strand_totals_ = scratch_.each.add<float>(along ? 0 : bands_.strands * rows);
    ScratchLayout& of_band = shares_segments_ ? scratch_.shared : scratch_.each;
    totals_ = of_band.add<float>(bands_.segments() * rows);
    statistics_ = of_band.add<float>(stages * rows);
  }

  // Decides where each pass reads and writes. The output can keep the values between passes if it
  // is f32 and has contiguous rows. Columns that are far apart might crowd a few sets of the cache.
  void route_passes(int stages) {
    const bool along = bands_.lane_axis == LaneAxis::columns;
    const bool output_keeps = along && !stage_out_ && bands_.output.grid.type == Type::f32;
    for (int i = 0; i <= stages; ++i) {
      RowPass pass;
      if (i == 0 || !bands_.fits_cache) {
        pass.stages_input = stage_in_.has_value();
        pass.from = stage_in_ ? kBuffer : kInput;
      } else {
        pass.first_map = i - 1;
        pass.from = passes_.back().to != kNowhere ? passes_.back().to : passes_.back().from;
      }
      if (i == stages) {
        pass.stages_output = stage_out_.has_value();
        pass.to = stage_out_ ? kBuffer : kOutput;
      } else if (bands_.fits_cache && i > 0) {
        pass.to = output_keeps ? kOutput : kBuffer;
      }
      passes_.push_back(std::move(pass));
    }
  }

  void generate(size_t index, std::span<const Stage> stages, bool prefetches,
                const Target& target) {
    RowPass& pass = passes_[index];
    const std::array grids{bands_.input.grid, bands_.output.grid, buffer_grid_};
    PassSpec spec{.lane_axis = bands_.lane_axis,
                  .strands = bands_.strands,
                  .pitch = bands_.band_rows,
                  .maps = stages.first(index).subspan(pass.first_map),
                  .reduces = index < stages.size() ? &stages[index] : nullptr,
                  .from = grids[pass.from]};
    if (pass.to != kNowhere) spec.to = grids[pass.to];
    pass.kernels.cover(bands_.rows, bands_.band_rows, [&](int64_t rows) {
      return BySize<PassKernel>(bands_.columns, kSegment, [&](int64_t columns) {
        spec.rows = rows;
        spec.columns = columns;
        if (prefetches) {
          spec.prefetched = {grid_to_prefetch(bands_.input, spec),
                             grid_to_prefetch(bands_.output, spec)};
        }
        return generate_pass(target, spec);
      });
    });
    if (spec.reduces == nullptr) return;
    pass.statistic.cover(bands_.rows, bands_.band_rows, [&](int64_t rows) {
      return generate_statistic(target, *spec.reduces, rows, bands_.segments(), spec.pitch);
    });
  }

  // A kernel prefetches in the order of its own work. That also covers a box that staging will
  // transpose, if the box has no gaps.
  static std::optional<Grid> grid_to_prefetch(const Side& side, const PassSpec& spec) {
    const auto& [row, column, type] = side.grid;
    if (side.suits(spec.lane_axis)) return side.grid;
    const bool is_dense = (column == 1 && row == spec.columns) || (row == 1 && column == spec.rows);
    if (side.block > 1 || !is_dense) return std::nullopt;
    return spec.lane_axis == LaneAxis::columns ? Grid{spec.columns, 1, type}
                                               : Grid{1, spec.rows, type};
  }

  void compute(const Run& run) const override {
    shares_segments_ ? share_out_segments(run) : share_out_bands(run);
  }

  void share_out_bands(const Run& run) const {
    const int64_t count = bands_.count();
    const int64_t per_task = ceil_div(kTaskValues, bands_.band_rows * bands_.columns);
    const auto run_task = [&](std::byte* own, int64_t task) {
      const Range range = nth_block(count, per_task, task);
      Band next = bands_[range.begin];
      for (int64_t i = range.begin; i < range.end; ++i) {
        const Band band = next;
        if (i + 1 < count) next = bands_[i + 1];
        const Work work{run.call, band, next, own, own};
        for (size_t pass = 0; pass < passes_.size(); ++pass) {
          for (int64_t segment = 0; segment < bands_.segments(); ++segment) {
            if (!bands_.fits_cache && is_interrupted()) return;
            run_segment(pass, work, segment);
          }
          make_statistics(pass, band, own);
        }
      }
    };
    scratch_.for_each_task(run.team, run.shared, ceil_div(count, per_task), run_task);
  }

  void share_out_segments(const Run& run) const {
    const int64_t per_task = ceil_div(kTaskValues, bands_.band_rows * kSegment);
    for (int64_t i = 0; i < bands_.count(); ++i) {
      const Band band = bands_[i];
      for (size_t pass = 0; pass < passes_.size(); ++pass) {
        const auto run_task = [&](std::byte* own, int64_t task) {
          const Range range = nth_block(bands_.segments(), per_task, task);
          for (int64_t segment = range.begin; segment < range.end; ++segment) {
            run_segment(pass, {run.call, band, band, own, run.shared}, segment);
          }
        };
        scratch_.for_each_task(run.team, run.shared, ceil_div(bands_.segments(), per_task),
                               run_task);
        const KernelFloatMode mode;
        make_statistics(pass, band, run.shared);
      }
    }
  }

  // One worker's part in one band.
  struct Work {
    const Call& call;
    const Band& band;
    const Band& next;  // Its input is prefetched.
    std::byte* own;
    std::byte* of_band;  // The scratch that has the totals and the statistics.
  };

  void run_segment(size_t index, const Work& work, int64_t segment) const {
    const RowPass& pass = passes_[index];
    const Range rows = work.band.rows;
    const Range columns = nth_block(bands_.columns, kSegment, segment);
    const auto input_of = [&](const Band& band) {
      return moved(work.call.input.data,
                   band.input + bands_.input.bytes_to(band.rows.begin, columns.begin));
    };
    const std::array<void*, 4> places{
        input_of(work.band),
        moved(work.call.output.data,
              work.band.output + bands_.output.bytes_to(rows.begin, columns.begin)),
        buffer_.in(work.own) + (bands_.fits_cache ? columns.begin * buffer_grid_.column : 0)};
    if (stage_in_ && pass.stages_input) {
      stage_in_->copy(places[kInput], places[kBuffer], rows, columns);
    }
    pass.kernels[rows.size()][columns.size()](
        {.from = places[pass.from],
         .to = places[pass.to],
         .prefetched = {input_of(work.next), places[kOutput]},
         .statistics = statistics_.in(work.of_band) + pass.first_map * bands_.band_rows,
         .totals = totals_.in(work.of_band) + segment * bands_.band_rows,
         .strand_totals = strand_totals_.in(work.own)});
    if (stage_out_ && pass.stages_output) {
      stage_out_->copy(places[kBuffer], places[kOutput], rows, columns);
    }
  }

  void make_statistics(size_t index, const Band& band, std::byte* of_band) const {
    if (index + 1 == passes_.size()) return;
    passes_[index].statistic[band.rows.size()](
        {totals_.in(of_band), statistics_.in(of_band) + index * bands_.band_rows});
  }

  Bands bands_;
  bool shares_segments_;
  Grid buffer_grid_;
  Slot<float> buffer_;
  Slot<float> strand_totals_;
  Slot<float> totals_;      // For each segment, one for each row.
  Slot<float> statistics_;  // For each stage, likewise.
  std::optional<SideStaging> stage_in_;
  std::optional<SideStaging> stage_out_;
  std::vector<RowPass> passes_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Call& call, int axis, std::span<const Stage> stages,
                                const Cpu& cpu) {
  if (call.input.shape.elements() == 0) return make_idle_plan();
  return std::make_unique<ReduceMapPlan>(call, axis, stages, cpu);
}

}  // namespace tilefold::impl::reduce_map
