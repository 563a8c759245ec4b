// This is the LRN plan that takes any problem. It copies each tile's input into an array with a
// border of zeros, so that every window is whole and each tap is a fixed offset. The output's
// gradient and the result pass through scratch only if their rows are not contiguous.
#include <algorithm>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "ops/core/staging.hpp"
#include "ops/lrn/plan.hpp"
#include "ops/lrn/window_sum.hpp"

namespace tilefold::impl::lrn {
namespace {

// A worker's arrays. The forward pass has only the first two. WindowSum's spare arrays follow them.
enum Array { kPaddedInput, kStagedResult, kPaddedTerms, kScaledGradient, kStagedGradient, kArrays };

int own_arrays(const Problem& problem) { return problem.backward ? kArrays : kPaddedTerms; }

// The strides of a tensor or an array along the tiling's axes, of which one may be blocked.
struct TileStrides {
  Index between{};
  int blocked_axis = 0;
  int64_t block = 1;

  int64_t offset(const Index& index) const {
    int64_t elements = 0;
    for (int i = 0; i < kMaxRank; ++i) elements += index[i] * between[i];
    if (block == 1) return elements;
    const int64_t at = index[blocked_axis];
    return elements + (quotient(at, block) - at) * between[blocked_axis] + (at & (block - 1));
  }
  int64_t block_of(int axis) const { return axis == blocked_axis ? block : 1; }
  int64_t step(int axis) const { return block_of(axis) > 1 ? 1 : between[axis]; }
};

// A view addresses a tensor, or an array that holds a box of it, by indices into the whole tensor.
class View {
 public:
  View(Pointer data, const TileStrides& strides, const Index& origin = {})
      : data_(data), strides_(&strides), origin_(strides.offset(origin)) {}

  const TileStrides& strides() const { return *strides_; }
  float* floats() const { return static_cast<float*>(data_.address); }
  void* operator[](const Index& index) const {
    return (data_ + (strides_->offset(index) - origin_)).address;
  }

 private:
  Pointer data_;
  const TileStrides* strides_;
  int64_t origin_;
};

// A kernel call covers the first two axes of a box. This calls visit(corner, rows) for each such
// rectangle. In a huge box it visits bands of rows, and checks for an interruption between them.
template <class Visit>
void for_each_band(const Box& box, const Visit& visit) {
  static_assert(kMaxRank == 5);
  const bool is_long =
      box.size(0) * box.size(1) * box.size(2) * box.size(3) * box.size(4) > kLongPassFloats;
  const int64_t rows = is_long ? ceil_div(kLongPassFloats, box.size(0)) : box.size(1);
  for (Index i = box.begin; i[4] < box.end[4]; ++i[4]) {
    for (i[3] = box.begin[3]; i[3] < box.end[3]; ++i[3]) {
      for (i[2] = box.begin[2]; i[2] < box.end[2]; ++i[2]) {
        for (i[1] = box.begin[1]; i[1] < box.end[1]; i[1] += rows) {
          if (is_long && is_interrupted()) return;
          visit(i, std::min(rows, box.end[1] - i[1]));
        }
      }
    }
  }
}

void copy_box(const Staging& staging, const View& from, const View& to, const Box& box) {
  const int64_t block = std::max(from.strides().block_of(1), to.strides().block_of(1));
  for_each_band(box, [&](Index i, int64_t rows) {
    for (const int64_t last = i[1] + rows; i[1] < last;) {
      // Staging crosses blocks only along the first axis.
      const int64_t end = block > 1 ? std::min(round_up(i[1] + 1, block), last) : last;
      staging.copy(from[i], to[i], {1, 1, 1, end - i[1]}, {i[0], box.end[0]});
      i[1] = end;
    }
  });
}

class Tiles final : public LrnPlan {
 public:
  Tiles(const Problem& problem, const Target& target, int workers)
      : LrnPlan(workers, tiles_scratch(problem)),
        problem_(problem),
        tiling_(problem),
        array_strides_{tiling_.array_strides},
        squares_(target, tiling_, true) {
    if (problem.backward) terms_.emplace(target, tiling_, false);
    for (int i = 0; i < kMaxRank; ++i) {
      const Axis& axis = tiling_.axes[i];
      for (size_t t = 0; t < strides_.size(); ++t) {
        strides_[t].between[i] = axis.strides[t];
        if (axis.blocks[t] == 1) continue;
        strides_[t].blocked_axis = i;
        strides_[t].block = axis.blocks[t];
      }
    }
    const int64_t columns = tiling_.counts[0];
    for (const int64_t column : {int64_t{0}, int64_t{1}, columns - 2, columns - 1}) {
      if (!Range{0, columns}.contains(column) || kernels_.contains(column)) continue;
      kernels_.emplace(column, generate(target, tiling_.tile_at({column})));
    }
  }

  Explanation explain() const override {
    std::string size = to_text(tiling_.size[0]);
    for (int i = 1; i < kMaxRank; ++i) {
      if (tiling_.axes[i].extent > 1) size += concat(" x ", tiling_.size[i]);
    }
    return {{"lrn tiles", concat("tiles of ", size, " floats")},
            "The window or the layouts allow no faster way, so tiles are copied between zeros."};
  }

  int64_t task_count() const override { return ceil_div(tiling_.tiles, tiles_in_task()); }

  void work(const PerTensor<Pointer>& data, Team::Tasks tasks, float* scratch) const override {
    std::optional<Index> zeroed_for;
    for (int64_t task = 0; tasks.take(task);) {
      const Range tiles = nth_block(tiling_.tiles, tiles_in_task(), task);
      Index place = tiling_.place_of(tiles.begin);
      for (int64_t i = 0; i < tiles.size(); ++i, tiling_.step(place)) {
        if (const Index kind = kind_of_padding(place); zeroed_for != kind) {
          std::fill_n(array(scratch, kPaddedInput), tiling_.array_floats, 0.F);
          if (terms_) std::fill_n(array(scratch, kPaddedTerms), tiling_.array_floats, 0.F);
          zeroed_for = kind;
        }
        run(tiling_.tile_at(place), kernels_.at(tiling_.first_of_kind(0, place[0])), data, scratch);
      }
    }
  }

 private:
  struct Kernels {
    PerTensor<std::optional<Staging>> stagings;
    LrnRowKernel normalise;  // It writes the output, or in the backward pass the `terms`.
    LrnRowKernel gradient;
  };

  int64_t tiles_in_task() const { return ceil_div(kTaskFloats, tiling_.array_floats); }

  // Whether kernels can read or write any tile of this tensor directly, without staging.
  bool is_contiguous(int tensor) const {
    const TileStrides& strides = strides_[tensor];
    if (strides.step(0) != 1 || strides.block_of(1) > 1) return false;
    return strides.block_of(0) == 1 ||
           (strides.block == tiling_.size[0] && tiling_.axes[0].halo() == 0);
  }

  // Gives a key that is equal for tiles whose arrays have their zeros in the same places.
  Index kind_of_padding(const Index& place) const {
    Index kind{};
    for (int i = 0; i < kMaxRank; ++i) {
      if (tiling_.axes[i].halo() > 0) kind[i] = tiling_.first_of_kind(i, place[i]);
    }
    return kind;
  }

  Kernels generate(const Target& target, const Tile& tile) const {
    const int64_t row = tiling_.array_strides[1];
    Kernels kernels;
    const auto stage = [&](int tensor, const Box& box) {
      const TileStrides& strides = strides_[tensor];
      Strides from{{0, 0, 0, strides.step(1)},
                   strides.between[0],
                   problem_.types[tensor],
                   strides.block_of(0)};
      if (is_contiguous(tensor)) from.channel = from.block = 1;
      Strides to{{0, 0, 0, row}};
      if (tensor == kResult) std::swap(from, to);
      kernels.stagings[tensor] =
          Staging(from, to, {{box.size(0), box.size(0)}}, tiling_.size[1], target);
      return row;
    };
    const auto row_of = [&](int tensor, const Box& box) {
      return is_contiguous(tensor) ? strides_[tensor].between[1] : stage(tensor, box);
    };
    const auto type_of = [&](int tensor) {
      return is_contiguous(tensor) ? problem_.types[tensor] : Type::f32;
    };
    const auto finish = [&](const WindowSum& sum, LrnStage last, const Box& box, int64_t g_row,
                            int64_t to_row) {
      LrnRowSpec spec = sum.last_step();
      spec.stage = last;
      spec.formula = problem_.formula;
      spec.length = box.size(0);
      spec.row_strides = {.taps = row, .x = row, .g = g_row, .to = to_row, .terms = row};
      (last == LrnStage::terms ? spec.types.g : spec.types.to) =
          type_of(last == LrnStage::terms ? kGradient : kResult);
      if (last != LrnStage::gradient) spec.prefetches = prefetches();
      return generate_lrn_rows(target, spec);
    };
    stage(kInput, tile.read);
    const int64_t result_row = row_of(kResult, tile.written);
    if (terms_) {
      const int64_t gradient_row = row_of(kGradient, tile.normalised);
      kernels.normalise = finish(squares_, LrnStage::terms, tile.normalised, gradient_row, row);
      kernels.gradient = finish(*terms_, LrnStage::gradient, tile.written, row, result_row);
    } else {
      kernels.normalise = finish(squares_, LrnStage::output, tile.written, 0, result_row);
    }
    return kernels;
  }

  // Has the kernels prefetch the next tile, so that the arithmetic of this one hides the wait.
  std::vector<LrnRowSpec::Prefetch> prefetches() const {
    int cut = 0;
    while (cut < kMaxRank - 1 && tiling_.counts[cut] == 1) ++cut;
    Index next{};
    next[cut] = tiling_.size[cut];
    std::vector<LrnRowSpec::Prefetch> list;
    for (const int tensor : {kInput, kGradient, kResult}) {
      if (!is_contiguous(tensor)) continue;
      const TileStrides& strides = strides_[tensor];
      list.push_back({tensor, problem_.types[tensor], strides.offset(next), strides.between[1]});
    }
    return list;
  }

  // Gives the start of one of a worker's arrays. Each has a cache line of slack, and is shifted so
  // that the values after a row's leading zeros start on a line.
  float* array(float* scratch, int which) const {
    int64_t zeros = 0;
    if (which == kPaddedInput) zeros = tiling_.axes[0].before;
    if (which == kPaddedTerms && terms_) zeros = tiling_.axes[0].after;
    return scratch + which * (tiling_.array_floats + kLineFloats) + (-zeros & (kLineFloats - 1));
  }

  void run(const Tile& tile, const Kernels& kernels, const PerTensor<Pointer>& data,
           float* scratch) const {
    const auto tensor = [&](int which) { return View(data[which], strides_[which]); };
    const auto held = [&](Array which, const Index& origin) {
      return View({array(scratch, which)}, array_strides_, origin);
    };
    const auto& [input_staging, gradient_staging, result_staging] = kernels.stagings;
    const View x = held(kPaddedInput, tile.input_origin);
    const View result = result_staging ? held(kStagedResult, tile.written.begin) : tensor(kResult);

    // This sums the windows in `padded`, and runs the kernel that uses those sums over the box.
    const auto finish = [&](const WindowSum& sum, const View& padded, const LrnRowKernel& kernel,
                            const Box& box, const View& g, const View& to, const View& terms) {
      const WindowSum::Taps taps = sum.run(padded.floats(), array(scratch, own_arrays(problem_)));
      if (tiling_.array_floats > kLongPassFloats && is_interrupted()) return;
      for_each_band(box, [&](const Index& i, int64_t rows) {
        kernel({.taps = taps.data(),
                .tap_bytes =
                    (array_strides_.offset(i) - array_strides_.offset(box.begin)) * kFloatBytes,
                .x = x[i],
                .g = g[i],
                .to = to[i],
                .terms = terms[i],
                .rows = rows,
                .prefetched = {tensor(kInput)[i], tensor(kGradient)[i], tensor(kResult)[i]}});
      });
    };

    copy_box(*input_staging, tensor(kInput), x, tile.read);
    if (terms_) {
      const View terms = held(kPaddedTerms, tile.terms_origin);
      const View scaled = held(kScaledGradient, tile.normalised.begin);
      const View g =
          gradient_staging ? held(kStagedGradient, tile.normalised.begin) : tensor(kGradient);
      if (gradient_staging) copy_box(*gradient_staging, tensor(kGradient), g, tile.normalised);
      finish(squares_, x, kernels.normalise, tile.normalised, g, scaled, terms);
      finish(*terms_, terms, kernels.gradient, tile.written, scaled, result, terms);
    } else {
      finish(squares_, x, kernels.normalise, tile.written, x, result, x);
    }
    if (result_staging) copy_box(*result_staging, result, tensor(kResult), tile.written);
  }

  Problem problem_;
  Tiling tiling_;
  PerTensor<TileStrides> strides_{};
  TileStrides array_strides_;
  WindowSum squares_;
  std::optional<WindowSum> terms_;      // Backward only.
  std::map<int64_t, Kernels> kernels_;  // By `first_of_kind` along the first axis.
};

}  // namespace

int64_t tiles_scratch(const Problem& problem) {
  return (own_arrays(problem) + WindowSum::spare_arrays(problem)) *
         (Tiling::most_array_floats(problem) + kLineFloats);
}

std::unique_ptr<Plan> make_tiles(const Problem& problem, const Target& target, int workers) {
  return std::make_unique<Tiles>(problem, target, workers);
}

}  // namespace tilefold::impl::lrn
