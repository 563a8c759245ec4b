#include "ops/matmul/plan.hpp"

#include <optional>
#include <utility>

#include "kernels/reduce/gemm.hpp"
#include "ops/core/block_totals.hpp"
#include "ops/core/mapper.hpp"
#include "ops/matmul/packer.hpp"

namespace tilefold::impl::matmul {
namespace {

class MatmulPlan final : public Plan {
 public:
  MatmulPlan(const Problem& problem, const Blocking& blocking, const std::vector<PostOp>& post_ops,
             const Cpu& cpu)
      : Plan(blocking.workers),
        problem_(problem),
        blocking_(blocking),
        packer_(problem, blocking, cpu.target),
        left_pitch_(blocking.stages_left ? spread_stride(blocking.part) : problem.left.row),
        sums_pitch_(round_up(blocking.columns, cpu.target.lanes)) {
    ScratchLayout& each = scratch_.each;
    panels_ = each.add<float>(ceil_div(blocking.columns, blocking.panel) * packer_.panel_floats());
    if (blocking.stages_left) {
      staged_left_ = each.add<float>(blocking.strip * left_pitch_);
      const RunStrides from{problem.left.row, problem.left.column, 0, problem.left.type};
      stagers_.cover(problem.depth, blocking.part, [&](int64_t depth) {
        return Copier(cpu.target, depth, from, {left_pitch_}, blocking.strip);
      });
    }
    if (blocking.parts > 1) totals_.emplace(blocking.rows * sums_pitch_, cpu.target, each);
    if (blocking.finishes_apart) {
      sums_ = each.add<float>(blocking.strip * sums_pitch_);
      add_mapper(post_ops, cpu.target);
      generate_kernels({{}, {{.column = sums_pitch_}}}, cpu);
    } else {
      Epilogue epilogue{post_ops, {}};
      for (const Matrices& result : problem.results) {
        epilogue.tensors.push_back({0, result.row, result.column, result.type});
      }
      generate_kernels(epilogue, cpu);
    }
  }

  Explanation explain() const override {
    return {{concat("gemm", problem_.is_transposed ? " transposed" : "",
                    totals_ ? " in parts" : (mapper_ ? " staged" : "")),
             concat("blocks of ", blocking_.rows, " rows by ", blocking_.columns,
                    " columns, at a depth of ", blocking_.part)},
            "A matrix multiplication has no rival plans."};
  }

 private:
  // A part of the sums of some results.
  struct Piece {
    Point item;
    Range rows;
    Range columns;
    Range depth;
  };

  // What a worker's panels hold.
  struct Packed {
    const void* corner = nullptr;
    int64_t depth = 0;
    int64_t columns = 0;
    bool operator==(const Packed&) const = default;
  };

  struct Worker {
    const Run& run;
    std::byte* own;
    Packed packed{};
  };

  void add_mapper(const std::vector<PostOp>& post_ops, const Target& target) {
    std::vector<Mapper::Layout> layouts;
    layouts.reserve(problem_.results.size() + 1);
    for (const Matrices& result : problem_.results) {
      layouts.push_back({{result.column, result.row, 0}, result.type});
    }
    layouts.push_back({{1, sums_pitch_, 0}, Type::f32});
    mapper_.emplace(target, post_ops, layouts, Mapper::Triple{problem_.columns, problem_.rows, 1},
                    Mapper::Triple{blocking_.columns, blocking_.strip, 1}, scratch_.each);
  }

  // A depth of 0 takes the kernels for 1, with no taps.
  void generate_kernels(const Epilogue& epilogue, const Cpu& cpu) {
    kernels_.cover(std::max<int64_t>(problem_.depth, 1), blocking_.part, [&](int64_t depth) {
      return BySize<BySize<ReduceKernel>>(problem_.rows, blocking_.strip, [&](int64_t rows) {
        return BySize<ReduceKernel>(problem_.columns, blocking_.panel, [&](int64_t columns) {
          const Gemm gemm{.columns = rows,
                          .channels = static_cast<int>(columns),
                          .depth = depth,
                          .column_stride = left_pitch_,
                          .weight_stride = packer_.pitch(columns),
                          .weights_stay_in_l1 = depth < kShallowDepth};
          return generate_gemm(cpu, gemm, {}, epilogue);
        });
      });
    });
  }

  void compute(const Run& run) const override {
    const int64_t count = ceil_div(blocking_.blocks, blocking_.task_blocks);
    run.team.run(count, [&](int index, Team::Tasks tasks) {
      Worker worker{run, scratch_.of_worker(index, run.shared)};
      if (mapper_) mapper_->start(worker.own);
      for (int64_t task = 0; tasks.take(task);) {
        const Range blocks = nth_block(blocking_.blocks, blocking_.task_blocks, task);
        for (int64_t block = blocks.begin; block < blocks.end; ++block) run_block(worker, block);
      }
    });
  }

  void run_block(Worker& worker, int64_t block) const {
    const Blocking& cut = blocking_;
    const int64_t band = quotient(block, cut.row_blocks);
    const int64_t item = quotient(band, cut.column_blocks);
    const Range rows = nth_block(problem_.rows, cut.rows, block - band * cut.row_blocks);
    Piece piece{unravel(item, problem_.batch),
                {},
                nth_block(problem_.columns, cut.columns, band - item * cut.column_blocks),
                {}};
    for (int64_t part = 0; part < cut.parts && (part == 0 || !is_interrupted()); ++part) {
      piece.depth = nth_block(problem_.depth, cut.part, part);
      pack(worker, piece);
      for (int64_t row = rows.begin; row < rows.end; row += cut.strip) {
        piece.rows = {row, std::min(row + cut.strip, rows.end)};
        multiply(worker, piece);
        if (cut.finishes_apart) finish(worker, piece, row - rows.begin);
      }
    }
  }

  void* data_of(const Call& call, bool is_left) const {
    return is_left == problem_.is_transposed ? call.given_weights().data : call.input.data;
  }

  void pack(Worker& worker, const Piece& piece) const {
    if (problem_.depth == 0) return;
    const Packed wanted{problem_.right.at(data_of(worker.run.call, false), piece.item,
                                          piece.depth.begin, piece.columns.begin),
                        piece.depth.size(), piece.columns.size()};
    if (std::exchange(worker.packed, wanted) == wanted) return;
    packer_(wanted.corner, wanted.depth, wanted.columns, panels_.in(worker.own));
  }

  const void* left_strip(const Worker& worker, const Piece& piece) const {
    if (problem_.depth == 0) return worker.own;
    const void* const corner = problem_.left.at(data_of(worker.run.call, true), piece.item,
                                                piece.rows.begin, piece.depth.begin);
    if (!blocking_.stages_left) return corner;
    stagers_[piece.depth.size()](corner, staged_left_.in(worker.own), piece.rows.size());
    return staged_left_.in(worker.own);
  }

  void locate_results(const Worker& worker, const Piece& piece, TensorPointers& corners) const {
    for (size_t i = 0; i < problem_.results.size(); ++i) {
      corners[i] = problem_.results[i].at(worker.run.extras.tensors[i], piece.item,
                                          piece.rows.begin, piece.columns.begin);
    }
  }

  void multiply(const Worker& worker, const Piece& piece) const {
    static constexpr Tap kOnlyTap;
    const Matrices sums{.column = 1};
    const std::span<const Matrices> targets =
        mapper_ ? std::span(&sums, 1) : std::span(problem_.results);
    TensorPointers corners;
    if (mapper_) {
      corners[0] = sums_.in(worker.own);
    } else {
      locate_results(worker, piece, corners);
    }
    ReduceArguments arguments{.input = left_strip(worker, piece),
                              .weights = as_words(panels_.in(worker.own)),
                              .taps = &kOnlyTap,
                              .tap_count = problem_.depth > 0 ? 1 : 0,
                              .tensors = corners.data()};
    const auto& kernels = kernels_[std::max<int64_t>(piece.depth.size(), 1)][piece.rows.size()];
    for (int64_t left = piece.columns.size(); left > 0; left -= blocking_.panel) {
      kernels[std::min(left, blocking_.panel)](arguments);
      arguments.weights += packer_.panel_floats();
      for (size_t i = 0; i < targets.size(); ++i) {
        corners[i] = targets[i].at(corners[i], {}, 0, blocking_.panel);
      }
    }
  }

  // `row` is the strip's first within its block.
  void finish(const Worker& worker, const Piece& piece, int64_t row) const {
    float* sums = sums_.in(worker.own);
    if (totals_) {
      const Range places{row * sums_pitch_, (row + piece.rows.size()) * sums_pitch_};
      sums = totals_->add(sums, places, piece.depth.begin == 0, worker.own);
    }
    if (!mapper_ || piece.depth.end < problem_.depth) return;
    TensorPointers corners;
    locate_results(worker, piece, corners);
    corners[problem_.results.size()] = sums;
    (*mapper_)(corners, {piece.columns.size(), piece.rows.size(), 1}, worker.own);
  }

  Problem problem_;
  Blocking blocking_;
  Packer packer_;
  int64_t left_pitch_;
  int64_t sums_pitch_;
  BySize<Copier> stagers_;                        // By the depth.
  BySize<BySize<BySize<ReduceKernel>>> kernels_;  // By the depth, the rows and the columns.
  std::optional<BlockTotals> totals_;
  std::optional<Mapper> mapper_;
  Slot<float> panels_;
  Slot<float> staged_left_;
  Slot<float> sums_;
};

}  // namespace

std::unique_ptr<Plan> make_matmul_plan(const Problem& problem, const std::vector<PostOp>& post_ops,
                                       int workers, const Cpu& cpu) {
  return std::make_unique<MatmulPlan>(problem, Blocking(problem, workers, cpu), post_ops, cpu);
}

}  // namespace tilefold::impl::matmul
