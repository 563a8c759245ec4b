// With n rounds, a band takes n + 1 scans. Scan p maps by round p - 1 and folds for round p, so
// the first only folds and the last only maps. Where the result is a statistic, there is no last.
//
// Mapped values are kept from each scan to the next, in the output or in a buffer. If the output
// cannot keep them and the band is too large for a buffer, each scan starts again from the input.
//
// A band is one worker's, unless the bands are few and large: then all workers share the segments
// of each.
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

// Where a scan reads or writes. The buffer is a worker's own array of f32.
enum Place { kInput, kOutput, kBuffer, kNowhere };

// One scan of a band, with its kernels.
struct Scan {
  Place from = kInput;
  Place to = kNowhere;
  bool copies_in = false;   // It first copies the input to the buffer.
  bool copies_out = false;  // It ends by copying the buffer to the output.
  bool prefetches_input = false;
  bool prefetches_output = false;
  size_t first_map = 0;
  BySize<BySize<ScanKernel>> kernels{};  // By rows, and then by columns.
  BySize<StatisticKernel> statistic{};
};

// Copies segments of bands between one of the tensors and the buffer.
class SideStaging {
 public:
  enum class Direction { in, out };

  SideStaging(const Bands& bands, const Side& side, const Grid& buffer, Direction direction,
              const Target& target)
      : side_(side), buffer_(buffer), is_in_(direction == Direction::in) {
    const Strides kept = side.strides_for(buffer);
    staging_ =
        Staging(is_in_ ? side.strides() : kept, is_in_ ? kept : side.strides(),
                {side.rows_are_channels ? ChannelCut{bands.rows, bands.band_rows}
                                        : ChannelCut{bands.columns, kSegment}},
                side.rows_are_channels ? side.columns.run_length() : bands.band_rows, target);
  }

  // `tensor` points to row 0 and column 0, and `buffer` to the first of `rows` and `columns`.
  void copy(void* tensor, float* buffer, Range rows, Range columns) const {
    side_.columns.for_each_run(columns, [&](Range run) {
      void* const place = moved(tensor, side_.bytes_to(rows.begin, run.begin));
      void* const kept = buffer + (run.begin - columns.begin) * buffer_.column;
      const Range pixels = side_.rows_are_channels ? run : rows;
      staging_.copy(is_in_ ? place : kept, is_in_ ? kept : place, {1, 1, 1, pixels.size()},
                    side_.rows_are_channels ? rows : run);
    });
  }

 private:
  const Side& side_;
  Grid buffer_;
  bool is_in_;
  Staging staging_;
};

class ReduceMapPlan final : public Plan {
 public:
  ReduceMapPlan(const Call& call, AxisSet axes, std::span<const Round> rounds, const Cpu& cpu)
      : Plan(workers_for(call)),
        rounds_(rounds.size()),
        only_reduces_(!rounds.back().map),
        starts_with_first_values_(rounds.front().takes_first_values()),
        bands_(call.input, call.output, axes, only_reduces_, cpu.target),
        shares_segments_(!bands_.fits_cache && bands_.segments() > bands_.count()) {
    using enum SideStaging::Direction;
    const Side& input = bands_.input;
    const Side& output = bands_.output;
    route_scans(rounds);
    lay_out_scratch();
    if (!input.suits(bands_.lane_axis))
      staging_in_.emplace(bands_, input, buffer_grid_, in, cpu.target);
    if (only_reduces_) {
      delivery_.emplace(bands_, output, Grid{1, bands_.band_rows}, out, cpu.target);
    } else if (!output.suits(bands_.lane_axis)) {
      staging_out_.emplace(bands_, output, buffer_grid_, out, cpu.target);
    }
    const int64_t bytes = call.input.shape.elements() * size_of(input.grid.type) +
                          call.output.shape.elements() * size_of(output.grid.type);
    if (bytes > cpu.tuning.l2_bytes) place_prefetches();
    for (size_t i = 0; i < scans_.size(); ++i) generate(i, rounds, call, cpu.target);
  }

  Explanation explain() const override {
    const char* const lanes = bands_.lane_axis == LaneAxis::columns ? "along rows" : "across rows";
    return {{concat(lanes, staging_in_ || staging_out_ ? " staged" : "",
                    shares_segments_    ? " shared"
                    : bands_.fits_cache ? ""
                                        : " large"),
             concat(bands_.count(), " bands of ", bands_.band_rows, " x ", bands_.columns)},
            "The layouts and the length of a row decide."};
  }

 private:
  // Gives the floats that the statistics of a round, or the totals of a segment or a strand, take.
  int64_t slots() const { return kMostReductions * bands_.band_rows; }

  void lay_out_scratch() {
    const int64_t rows = bands_.band_rows;
    const int64_t columns = bands_.fits_cache ? bands_.columns : std::min(bands_.columns, kSegment);
    const bool along = bands_.lane_axis == LaneAxis::columns;
    buffer_grid_ = along ? Grid{spread_stride(columns), 1} : Grid{1, spread_stride(rows)};
    const auto uses_buffer = [](const Scan& scan) {
      return scan.from == kBuffer || scan.to == kBuffer;
    };
    if (std::ranges::any_of(scans_, uses_buffer)) {
      buffer_ =
          scratch_.each.add<float>(along ? rows * buffer_grid_.row : columns * buffer_grid_.column);
    }
    strand_totals_ = scratch_.each.add<float>(along ? 0 : bands_.strands * slots());
    ScratchLayout& of_band = shares_segments_ ? scratch_.shared : scratch_.each;
    totals_ = of_band.add<float>(bands_.segments() * slots());
    statistics_ = of_band.add<float>(rounds_ * slots());
  }

  // Decides where each scan reads and writes. The output can keep the values between scans if it
  // is f32 and has contiguous rows. Columns that are far apart might crowd a few sets of the cache.
  void route_scans(std::span<const Round> rounds) {
    const bool along = bands_.lane_axis == LaneAxis::columns;
    const bool stages_in = !bands_.input.suits(bands_.lane_axis);
    const bool stages_out = only_reduces_ || !bands_.output.suits(bands_.lane_axis);
    const bool output_keeps = along && !stages_out && bands_.output.grid.type == Type::f32;
    for (size_t i = 0; i < rounds_ + (only_reduces_ ? 0 : 1); ++i) {
      Scan scan;
      if (i == 0 || (!bands_.fits_cache && scans_.back().to == kNowhere)) {
        scan.copies_in = stages_in;
        scan.from = stages_in ? kBuffer : kInput;
      } else {
        scan.first_map = i - 1;
        scan.from = scans_.back().to != kNowhere ? scans_.back().to : scans_.back().from;
      }
      if (i == rounds_) {
        scan.copies_out = stages_out;
        scan.to = stages_out ? kBuffer : kOutput;
      } else if (i > 0 && rounds[i - 1].map && (output_keeps || bands_.fits_cache)) {
        scan.to = output_keeps ? kOutput : kBuffer;
      }
      scans_.push_back(std::move(scan));
    }
  }

  // The last scan that folds has the most arithmetic, so it prefetches the band's output and the
  // next band's input. In a row that is too long for that, each scan prefetches its next segment.
  void place_prefetches() {
    if (bands_.fits_cache) {
      Scan& busiest = scans_[rounds_ - 1];
      busiest.prefetches_input = true;
      busiest.prefetches_output = !only_reduces_;
    } else if (bands_.lane_axis == LaneAxis::columns) {
      for (Scan& scan : scans_) {
        scan.prefetches_input = scan.from != kOutput;
        scan.prefetches_output = scan.to != kNowhere;
      }
    }
  }

  void generate(size_t index, std::span<const Round> rounds, const Call& call,
                const Target& target) {
    Scan& scan = scans_[index];
    const std::array grids{bands_.input.grid, bands_.output.grid, buffer_grid_};
    ScanSpec spec{.lane_axis = bands_.lane_axis,
                  .strands = bands_.strands,
                  .pitch = bands_.band_rows,
                  .maps = rounds.first(index).subspan(scan.first_map),
                  .reduces = index < rounds.size() ? &rounds[index] : nullptr,
                  .scales = index == rounds_ && call.weights,
                  .shifts = index == rounds_ && call.bias,
                  .from = grids[scan.from]};
    if (scan.to != kNowhere) spec.to = grids[scan.to];
    scan.kernels.cover(bands_.rows, bands_.band_rows, [&](int64_t rows) {
      return BySize<ScanKernel>(bands_.columns, kSegment, [&](int64_t columns) {
        spec.rows = rows;
        spec.columns = columns;
        if (scan.prefetches_input) spec.prefetched[0] = grid_to_prefetch(bands_.input, spec);
        if (scan.prefetches_output) spec.prefetched[1] = grid_to_prefetch(bands_.output, spec);
        return generate_scan(target, spec);
      });
    });
    if (spec.reduces == nullptr) return;
    scan.statistic.cover(bands_.rows, bands_.band_rows, [&](int64_t rows) {
      return generate_statistic(target, rounds.first(index + 1), rows, bands_.segments(),
                                spec.pitch);
    });
  }

  // A kernel prefetches in the order of its own work. That also covers a box that staging will
  // transpose, if the box has no gaps.
  static std::optional<Grid> grid_to_prefetch(const Side& side, const ScanSpec& spec) {
    const auto& [row, column, type] = side.grid;
    if (side.suits(spec.lane_axis)) return side.grid;
    const bool is_dense = (column == 1 && row == spec.columns) || (row == 1 && column == spec.rows);
    if (side.block > 1 || !side.columns.is_one_run() || !is_dense) return std::nullopt;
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
        const Work work{run.call, band, bands_.fits_cache ? next : band, own, own};
        for (size_t scan = 0; scan < scans_.size(); ++scan) {
          for (int64_t segment = 0; segment < bands_.segments(); ++segment) {
            if (!bands_.fits_cache && is_interrupted()) return;
            run_segment(scan, work, segment);
          }
          make_statistics(scan, run.call, band, own);
        }
      }
    };
    scratch_.for_each_task(run.team, run.shared, ceil_div(count, per_task), run_task);
  }

  void share_out_segments(const Run& run) const {
    const int64_t per_task = ceil_div(kTaskValues, bands_.band_rows * kSegment);
    for (int64_t i = 0; i < bands_.count(); ++i) {
      const Band band = bands_[i];
      for (size_t scan = 0; scan < scans_.size(); ++scan) {
        const auto run_task = [&](std::byte* own, int64_t task) {
          const Range range = nth_block(bands_.segments(), per_task, task);
          for (int64_t segment = range.begin; segment < range.end; ++segment) {
            run_segment(scan, {run.call, band, band, own, run.shared}, segment);
          }
        };
        scratch_.for_each_task(run.team, run.shared, ceil_div(bands_.segments(), per_task),
                               run_task);
        const KernelFloatMode mode;
        make_statistics(scan, run.call, band, run.shared);
      }
    }
  }

  // One worker's part in one band.
  struct Work {
    const Call& call;
    const Band& band;
    const Band& prefetched;  // The band whose input it prefetches.
    std::byte* own;
    std::byte* of_band;  // The scratch that has the totals and the statistics.
  };

  void run_segment(size_t index, const Work& work, int64_t segment) const {
    if (index == 0 && starts_with_first_values_ && segment > 0 && !bands_.fits_cache) return;
    const Scan& scan = scans_[index];
    const Range rows = work.band.rows;
    const Range columns = nth_block(bands_.columns, kSegment, segment);
    const auto input_at = [&](const Band& band, int64_t column) {
      return moved(work.call.input.data,
                   band.input + bands_.input.bytes_to(band.rows.begin, column));
    };
    const auto output_at = [&](int64_t column) {
      return moved(work.call.output.data,
                   work.band.output + bands_.output.bytes_to(rows.begin, column));
    };
    const int64_t ahead =
        bands_.fits_cache ? columns.begin : std::min(columns.end, bands_.columns - 1);
    float* const buffer =
        buffer_.in(work.own) + (bands_.fits_cache ? columns.begin * buffer_grid_.column : 0);
    const std::array<void*, 4> places{input_at(work.band, columns.begin),
                                      only_reduces_ ? nullptr : output_at(columns.begin), buffer};
    const auto of_columns = [&](const std::optional<Tensor>& tensor) {
      return tensor ? moved(tensor->data, columns.begin * kFloatBytes) : nullptr;
    };
    if (staging_in_ && scan.copies_in) {
      staging_in_->copy(moved(work.call.input.data, work.band.input), buffer, rows, columns);
    }
    scan.kernels[rows.size()][columns.size()](
        {.from = places[scan.from],
         .to = places[scan.to],
         .prefetched = {input_at(work.prefetched, ahead),
                        only_reduces_ ? nullptr : output_at(ahead)},
         .statistics = statistics_.in(work.of_band) + scan.first_map * slots(),
         .totals = totals_.in(work.of_band) + segment * slots(),
         .strand_totals = strand_totals_.in(work.own),
         .scales = of_columns(work.call.weights),
         .shifts = of_columns(work.call.bias)});
    if (staging_out_ && scan.copies_out) {
      staging_out_->copy(moved(work.call.output.data, work.band.output), buffer, rows, columns);
    }
  }

  void make_statistics(size_t index, const Call& call, const Band& band, std::byte* of_band) const {
    if (index == rounds_) return;
    float* const statistics = statistics_.in(of_band) + index * slots();
    scans_[index].statistic[band.rows.size()]({totals_.in(of_band), statistics});
    if (delivery_ && index + 1 == rounds_) {
      delivery_->copy(moved(call.output.data, band.output), statistics, band.rows, {0, 1});
    }
  }

  size_t rounds_;
  bool only_reduces_;
  bool starts_with_first_values_;
  Bands bands_;
  bool shares_segments_;
  Grid buffer_grid_;
  Slot<float> buffer_;
  Slot<float> strand_totals_;
  Slot<float> totals_;
  Slot<float> statistics_;
  std::optional<SideStaging> staging_in_;
  std::optional<SideStaging> staging_out_;
  std::optional<SideStaging> delivery_;  // Of a result that is a statistic.
  std::vector<Scan> scans_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Call& call, AxisSet axes, std::span<const Round> rounds,
                                const Cpu& cpu) {
  if (call.input.shape.elements() == 0) return make_idle_plan();
  return std::make_unique<ReduceMapPlan>(call, axes, rounds, cpu);
}

}  // namespace tilefold::impl::reduce_map
