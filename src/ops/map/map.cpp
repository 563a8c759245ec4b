#include "ops/map/map.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "ops/core/mapper.hpp"
#include "ops/core/merge_axes.hpp"

namespace tilefold::impl::map {
namespace {

constexpr int kTileAxes = std::tuple_size_v<Mapper::Triple>;

// One or several axes of the tensors.
struct Span {
  int64_t extent = 1;
  std::vector<int64_t> strides;  // For each tensor, in a Mapper's order.
  int64_t tile = 1;
};

std::vector<Tensor> tensors_of(const Call& call) {
  std::vector<Tensor> tensors{call.output};
  tensors.insert(tensors.end(), call.operands.begin(), call.operands.end());
  tensors.push_back(call.input);
  return tensors;
}

// Lists the axes with the output's innermost first, and merges neighbours that can act as one.
std::vector<Span> spans_of(const std::vector<Tensor>& tensors) {
  const Shape& shape = tensors[0].shape;
  std::vector<Span> axes;
  for (int axis = 0; axis < shape.rank; ++axis) {
    Span& span = axes.emplace_back(Span{shape[axis], {}});
    for (const Tensor& tensor : tensors) span.strides.push_back(tensor.strides[axis]);
  }
  std::ranges::sort(axes, {}, [](const Span& span) { return std::abs(span.strides[0]); });
  std::vector<Span> spans = merge_axes(axes, [](const Span& inner, const Span& outer) {
    return std::ranges::equal(inner.strides, outer.strides,
                              [&](int64_t a, int64_t b) { return a * inner.extent == b; });
  });
  spans.resize(std::max<size_t>(spans.size(), kTileAxes),
               {1, std::vector<int64_t>(tensors.size())});
  return spans;
}

// Finds a span along which some tensor is contiguous though it is far apart along the first, and
// makes it one of a tile's. Gives its place, or 0 if there is none.
int bring_transposed_span(std::vector<Span>& spans) {
  for (size_t tensor = spans[0].strides.size(); tensor-- > 1;) {
    if (std::abs(spans[0].strides[tensor]) <= 1) continue;
    const auto found =
        std::ranges::find(spans, 1, [&](const Span& span) { return span.strides[tensor]; });
    if (found == spans.end()) continue;
    const auto place = std::min(found, spans.begin() + kTileAxes - 1);
    std::rotate(place, found, found + 1);
    return static_cast<int>(place - spans.begin());
  }
  return 0;
}

// A tile uses whole cache lines of a transposed tensor too.
std::vector<Span> with_tiles(std::vector<Span> spans) {
  constexpr int64_t kTileElements = 16 << 10;
  constexpr int64_t kUsualTensors = 4;  // More could overflow the cache, if they are staged.
  constexpr int64_t kTransposedRun = 64;
  const int transposed = bring_transposed_span(spans);
  const int64_t kept = std::min(spans[transposed].extent, kTransposedRun);
  int64_t room = kTileElements / ceil_div(std::ssize(spans[0].strides), kUsualTensors);
  for (int i = 0; i < kTileAxes; ++i) {
    const int64_t most = i < transposed ? room / kept : room;
    Span& span = spans[i];
    const int64_t even = even_block(span.extent, i == 0 ? std::max(most, kLineBytes) : most);
    span.tile =
        std::min(span.extent, i == 0 || most >= kLineBytes ? round_up(even, kLineBytes) : even);
    room /= span.tile;
  }
  return spans;
}

int workers_for(const Call& call, size_t post_ops) {
  constexpr int64_t kWorkerSteps = 96 << 10;  // Less than this does not pay for waking a thread.
  const int64_t steps = capped_product(call.output.shape.elements(), 2 + int64_t(post_ops));
  return static_cast<int>(
      std::clamp<int64_t>(steps / kWorkerSteps, 1, call.resources.executor.workers));
}

class MapPlan final : public Plan {
 public:
  MapPlan(const std::vector<Tensor>& tensors, const std::vector<PostOp>& post_ops, int workers,
          const Target& target)
      : Plan(workers),
        spans_(with_tiles(spans_of(tensors))),
        mapper_(target, post_ops, layouts_of(tensors), tile_numbers(&Span::extent),
                tile_numbers(&Span::tile), scratch_.each) {
    for (const Tensor& tensor : tensors) sizes_.push_back(size_of(tensor.type));
    for (const Span& span : spans_) tiles_ *= ceil_div(span.extent, span.tile);
  }

  Explanation explain() const override {
    return {{concat("map", mapper_.joins_axes() ? " joined" : "",
                    mapper_.staged_tensors() > 0 ? " staged" : ""),
             concat("tiles of ", spans_[2].tile, "x", spans_[1].tile, "x", spans_[0].tile)},
            "A map has no rival plans."};
  }

 private:
  Mapper::Triple tile_numbers(int64_t Span::*number) const {
    return {spans_[0].*number, spans_[1].*number, spans_[2].*number};
  }

  std::vector<Mapper::Layout> layouts_of(const std::vector<Tensor>& tensors) const {
    std::vector<Mapper::Layout> layouts(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      layouts[i] = {{spans_[0].strides[i], spans_[1].strides[i], spans_[2].strides[i]},
                    tensors[i].type};
    }
    return layouts;
  }

  void compute(const Run& run) const override {
    run.team.run(tiles_, [&](int worker, Team::Tasks tasks) {
      std::byte* const own = scratch_.of_worker(worker, run.shared);
      mapper_.start(own);
      for (int64_t tile = 0; tasks.take(tile);) map_tile(run, tile, own);
    });
  }

  void map_tile(const Run& run, int64_t tile, std::byte* own) const {
    TensorPointers corners;
    *std::copy_n(run.extras.tensors, sizes_.size() - 1, corners.begin()) = run.call.input.data;
    Mapper::Triple size{};
    for (size_t i = 0; i < spans_.size(); ++i) {
      const Span& span = spans_[i];
      const int64_t count = ceil_div(span.extent, span.tile);
      const int64_t outer = quotient(tile, count);
      const Range range = nth_block(span.extent, span.tile, tile - outer * count);
      for (size_t t = 0; t < sizes_.size(); ++t) {
        corners[t] = moved(corners[t], range.begin * span.strides[t] * sizes_[t]);
      }
      if (i < size.size()) size[i] = range.size();
      tile = outer;
    }
    mapper_(corners, size, own);
  }

  std::vector<Span> spans_;  // A tile's three, and then the others.
  Mapper mapper_;
  std::vector<int64_t> sizes_;  // The bytes in an element of each tensor.
  int64_t tiles_ = 1;
};

}  // namespace

Map::Map(std::span<const PostOpSetting> post_ops, const Cpu& cpu) : Operation(cpu) {
  post_ops_ = chain_with_given_operands(post_ops);
  share_plans(post_ops);
}

int Map::variant_of(const Call& call) const {
  call.quantization.require_none();
  return 0;
}

std::unique_ptr<Plan> Map::make_plan(const Call& call, int /*variant*/, const Cpu& cpu) const {
  const Roles roles(call);
  roles.require_real_and_alike(call.input.shape);
  roles.for_each([](const Role& role) { require_unblocked(*role.tensor, role.name); });
  require_given_operands(post_ops_, call);
  if (call.output.shape.elements() == 0) return make_idle_plan();
  const std::vector<PostOp>& post_ops = post_ops_.post_ops();
  return std::make_unique<MapPlan>(tensors_of(call), post_ops, workers_for(call, post_ops.size()),
                                   cpu.target);
}

}  // namespace tilefold::impl::map
