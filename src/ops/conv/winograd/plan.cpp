// Winograd's plan, in any schedule: Y = A^T [ sum over channels of (G g G^T) . (B^T d B) ] A.
#include "ops/conv/plan.hpp"

#include "ops/conv/quantizer.hpp"
#include "ops/conv/winograd/input.hpp"
#include "ops/conv/winograd/multiply.hpp"
#include "ops/conv/winograd/output.hpp"
#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

// Sums of integers are exact, so they need no measuring.
TransformShape measuring(TransformShape shape, const Problem& problem) {
  shape.measures = !problem.is_int8();
  return shape;
}

class WinogradPlan final : public ConvPlan {
 public:
  WinogradPlan(const Problem& problem, const WinogradScheme& scheme, int workers, const Cpu& cpu)
      : ConvPlan(workers),
        problem_(problem),
        scheme_(scheme),
        workers_(workers),
        terms_(problem, scheme.tile),
        tiling_(problem, scheme.tile),
        longest_run_(std::min(scheme.block, tiling_.columns())),
        panels_(problem, cpu),
        planes_(panels_, terms_, scheme),
        takes_parts_in_turn_(transformed_weight_bytes(panels_, terms_) > cpu.tuning.l2_bytes / 2),
        shared_planes_(scratch_.shared.add<Word>(planes_.shared_words)),
        products_((is_spread() ? scratch_.shared : scratch_.each).add<Word>(planes_.product_words)),
        notes_((is_fused() ? scratch_.each : scratch_.shared).add<TileNotes>(scheme.block)),
        transform_input_(
            TiledTensor::input_of(problem, planes_.depth, terms_.count(), planes_.term_words),
            scheme.tile,
            measuring(input_transform_shape(problem, scheme.tile, planes_.input_plane), problem),
            planes_.input_row, longest_run_, cpu, scratch_.each),
        lookahead_(problem, scheme.tile, cpu.tuning),
        multiply_(panels_, terms_, scheme, planes_, tiling_.count(),
                  is_spread() ? 0 : lookahead_.bytes_for(scheme.block), cpu),
        transform_output_(problem, panels_, terms_, planes_, longest_run_, cpu, scratch_.each) {
    if (problem.is_int8()) {
      quantizer_.emplace(problem, panels_, Quantizer::Use::winograd, scratch_.shared);
    }
    if (!problem.transforms_weights()) return;
    if (problem.given_weights)
      input_weights_ = scratch_.shared.add<float>(problem.input_channels());
    // A piece with so few inputs stays near L1 between its two steps.
    constexpr int64_t kSmallPiece = 32;
    piece_depth_ = scheme.streams_weights() ? planes_.depth : std::min(kSmallPiece, planes_.depth);
    transform_weights_.emplace(problem, panels_, terms_, piece_depth_, planes_.depth, cpu.target,
                               scratch_.each);
    weights_ =
        scheme.streams_weights()
            ? scratch_.each.add<Word>(scheme.tile.positions() *
                                      weight_plane(terms_, piece_depth_, panels_.widest()))
            : scratch_.shared.add<Word>(transformed_weight_bytes(panels_, terms_) / kFloatBytes);
  }

 private:
  // The memory that one worker's tasks use.
  struct Memory {
    const Pointers& pointers;
    std::byte* scratch;
    Word* inputs;
    Word* products;
    TileNotes* notes;  // For each tile of the block.
    const Word* weights;
  };

  // Some tiles of one part: a group in one phase, which is a convolution of its own.
  struct Block {
    int64_t group;
    int64_t first_panel;
    int64_t phase;
    Range tiles;

    Range tiles_of(Range share) const {
      return {tiles.begin + share.begin, tiles.begin + share.end};
    }
  };

  // What all the stages of one call use.
  struct Context {
    const Pointers& pointers;
    const Team& team;
    std::byte* shared;
  };

  void convolve(const Pointers& given, const Team& team, std::byte* shared) const override {
    Pointers pointers = given;
    TensorPointers tensors;
    if (quantizer_) quantizer_->lay_out(pointers, tensors, shared);
    const Context call{pointers, team, shared};
    if (problem_.given_weights) {
      pointers.input_weights = input_weights_.in(shared);
      const int64_t inputs = problem_.input_channels();
      run_stage(call, ceil_div(inputs, kLineFloats), [&](const Memory& /*memory*/, int64_t task) {
        weigh_inputs(pointers.given_weights, *problem_.given_weights, problem_,
                     nth_block(inputs, kLineFloats, task), input_weights_.in(shared));
      });
    }
    if (transform_weights_ && !scheme_.streams_weights()) {
      run_stage(call, pieces() * panels_.count(), [&](const Memory& memory, int64_t task) {
        transform_piece(memory, task % panels_.count(), task / panels_.count(),
                        weights_.in(shared));
      });
    }
    const int64_t blocks =
        problem_.groups * terms_.phases() * ceil_div(tiling_.count(), scheme_.block);
    if (is_fused()) return run_fused(call, blocks);
    for (int64_t index = 0; index < blocks; ++index) {
      is_spread() ? run_spread(call, block_at(index)) : run_staged(call, block_at(index));
    }
  }

  template <class Run>
  void run_stage(const Context& call, int64_t tasks, const Run& run) const {
    const Word* const weights =
        transform_weights_ ? weights_.in(call.shared) : call.pointers.transformed_weights;
    scratch_.for_each_task(call.team, call.shared, tasks, [&](std::byte* scratch, int64_t task) {
      Word* const products = products_.in(is_spread() ? call.shared : scratch);
      Word* const inputs =
          is_fused() ? products + planes_.input_plane : shared_planes_.in(call.shared);
      TileNotes* const notes = notes_.in(is_fused() ? scratch : call.shared);
      run(Memory{call.pointers, scratch, inputs, products, notes, weights}, task);
    });
  }

  void run_fused(const Context& call, int64_t blocks) const {
    run_stage(call, blocks, [&](const Memory& memory, int64_t index) {
      const Block block = block_at(index);
      transform_inputs(memory, block, {0, block.tiles.size()});
      finish_panels(memory, block, {block.first_panel, block.first_panel + panels_.per_run});
    });
  }

  void run_staged(const Context& call, const Block& block) const {
    share_inputs(call, block);
    run_stage(call, panels_.per_run, [&](const Memory& memory, int64_t panel) {
      finish_panels(memory, block, only(block.first_panel + panel));
    });
  }

  void run_spread(const Context& call, const Block& block) const {
    const int64_t tiles = block.tiles.size();
    share_inputs(call, block);
    const Point products{1, ceil_div(panels_.per_run, scheme_.panels), planes_.positions,
                         ceil_div(tiles, scheme_.portion)};
    run_stage(call, volume(products), [&](const Memory& memory, int64_t task) {
      const auto [unused, sweep, position, index] = unravel(task, products);
      const auto [panel, end] = nth_block(panels_.per_run, scheme_.panels, sweep);
      const Range portion = nth_block(tiles, scheme_.portion, index);
      multiply_(memory.inputs + portion.begin * planes_.input_row, memory.weights, portion.size(),
                block.phase, only(position), {block.first_panel + panel, block.first_panel + end},
                memory.products + portion.begin * planes_.product_row() + panel * panels_.widest());
    });
    const int64_t share = share_of(tiles);
    run_stage(call, ceil_div(tiles, share) * panels_.per_run,
              [&](const Memory& memory, int64_t task) {
                const auto [index, panel] = std::div(task, panels_.per_run);
                transform_outputs(memory, block, nth_block(tiles, share, index),
                                  only(block.first_panel + panel),
                                  memory.products + panel * panels_.widest());
              });
  }

  void share_inputs(const Context& call, const Block& block) const {
    const int64_t tiles = block.tiles.size();
    const int64_t share = share_of(tiles);
    run_stage(call, ceil_div(tiles, share), [&](const Memory& memory, int64_t task) {
      transform_inputs(memory, block, nth_block(tiles, share, task));
    });
  }

  // Gives the tiles that one task transforms, where the workers share a block.
  int64_t share_of(int64_t tiles) const {
    return std::min(longest_run_, ceil_div(tiles, workers_));
  }

  static Range only(int64_t index) { return {index, index + 1}; }

  // Either the weights of a part stay in the cache, or the pixels of a block.
  Block block_at(int64_t index) const {
    const int64_t parts = problem_.groups * terms_.phases();
    const int64_t blocks = ceil_div(tiling_.count(), scheme_.block);
    const int64_t part = takes_parts_in_turn_ ? index / blocks : index % parts;
    const int64_t block = takes_parts_in_turn_ ? index % blocks : index / parts;
    const auto [group, phase] = std::div(part, terms_.phases());
    return {group, group * panels_.per_run, phase,
            nth_block(tiling_.count(), scheme_.block, block)};
  }

  bool is_fused() const { return scheme_.schedule == Schedule::fused; }
  bool is_spread() const { return scheme_.schedule == Schedule::spread; }
  int64_t pieces() const { return ceil_div(panels_.group_inputs, piece_depth_); }

  void transform_piece(const Memory& memory, int64_t index, int64_t piece, Word* weights) const {
    const Range inputs = nth_block(panels_.group_inputs, piece_depth_, piece);
    const Panel panel = panels_[index];
    const Word* const plain =
        transform_weights_->fetch(memory.pointers, panel, inputs, memory.scratch);
    for (int64_t phase = 0; phase < terms_.phases(); ++phase) {
      const int64_t offset =
          transformed_offset(panels_, terms_, phase, index) + inputs.begin * panel.width;
      transform_weights_->transform(plain, phase, panel, inputs, weights + offset);
    }
  }

  void transform_inputs(const Memory& memory, const Block& block, Range share) const {
    std::uninitialized_fill_n(memory.notes + share.begin, share.size(), TileNotes{});
    Word* row = memory.inputs + share.begin * planes_.input_row;
    const int64_t first = block.group * panels_.group_inputs;
    const uint8_t* zero_points = memory.pointers.padding;
    if (zero_points != nullptr) zero_points += block.group * round_up(panels_.group_inputs, 2);
    TileNotes* notes = memory.notes + share.begin;
    const auto taps = std::span(first_taps_).subspan(block.phase * terms_.count(), terms_.count());
    tiling_.for_each_run(block.tiles_of(share), [&](const TileRun& run) {
      for (int64_t i = 0; i * planes_.depth < panels_.group_inputs; ++i) {
        const Range inputs = nth_block(panels_.group_inputs, planes_.depth, i);
        const InputExtras extras =
            quantizer_
                ? InputExtras{zero_points}
                : InputExtras{nullptr, memory.pointers.input_weights + first + inputs.begin, notes};
        transform_input_(memory.pointers.input_data(), run, taps,
                         {first + inputs.begin, first + inputs.end},
                         row + planes_.input_offset(inputs.begin), memory.scratch, extras);
      }
      notes += run.tiles;
      row += run.tiles * planes_.input_row;
    });
  }

  void stream_weights(const Memory& memory, const Block& block, int64_t index,
                      Lookahead::Walk ahead) const {
    Word* weights = weights_.in(memory.scratch);
    const Panel panel = panels_[index];
    for (int64_t piece = 0; piece < pieces(); ++piece) {
      const Range inputs = nth_block(panels_.group_inputs, piece_depth_, piece);
      const Word* const plain =
          transform_weights_->fetch(memory.pointers, panel, inputs, memory.scratch);
      transform_weights_->transform(plain, block.phase, panel, inputs, weights);
      multiply_.add_channels(memory.inputs, weights, block.tiles.size(), block.phase, index, inputs,
                             memory.products, ahead);
    }
  }

  // A fused task fetches its own outputs and the next block's inputs. A staged one fetches its
  // share of both for the next block.
  Lookahead::Walk walk_ahead(const Memory& memory, const Block& block, Range panels) const {
    const Range next{block.tiles.end, std::min(block.tiles.end + scheme_.block, tiling_.count())};
    if (is_fused()) return {lookahead_, memory.pointers, block.tiles, next};
    const Range share = nth_share(next.size(), panels_.per_run, panels.begin - block.first_panel);
    const Range tiles{next.begin + share.begin, next.begin + share.end};
    return {lookahead_, memory.pointers, tiles, tiles};
  }

  void finish_panels(const Memory& memory, const Block& block, Range panels) const {
    const Lookahead::Walk ahead = walk_ahead(memory, block, panels);
    if (scheme_.streams_weights()) {
      stream_weights(memory, block, panels.begin, ahead);
    } else {
      multiply_(memory.inputs, memory.weights, block.tiles.size(), block.phase,
                {0, planes_.positions}, panels, memory.products, ahead);
    }
    transform_outputs(memory, block, {0, block.tiles.size()}, panels, memory.products);
  }

  // `products` are those of the block's first tile and the first of `panels`.
  void transform_outputs(const Memory& memory, const Block& block, Range share, Range panels,
                         const Word* products) const {
    const int64_t product_row = planes_.product_row(panels_[panels.begin].width);
    const Word* row = products + share.begin * product_row;
    TileNotes* notes = memory.notes + share.begin;
    tiling_.for_each_run(block.tiles_of(share), [&](const TileRun& run) {
      for (int64_t i = 0; i < panels.size(); ++i) {
        transform_output_(row + i * panels_.widest(), notes, run, block.phase, panels.begin + i,
                          memory.pointers, memory.scratch);
      }
      row += run.tiles * product_row;
      notes += run.tiles;
    });
  }

  Problem problem_;
  WinogradScheme scheme_;
  int workers_;
  Terms terms_;
  std::vector<Point> first_taps_ = terms_.first_taps();
  Tiling tiling_;
  int64_t longest_run_;
  Panels panels_;
  PlaneLayout planes_;
  bool takes_parts_in_turn_;
  Slot<Word> shared_planes_;
  Slot<Word> products_;
  Slot<TileNotes> notes_;
  InputTransform transform_input_;
  Lookahead lookahead_;
  Multiplication multiply_;
  OutputTransform transform_output_;
  std::optional<Quantizer> quantizer_;

  // For weights that are transformed in each call.
  std::optional<PieceTransform> transform_weights_;
  Slot<float> input_weights_;
  int64_t piece_depth_ = 1;
  Slot<Word> weights_;  // Each worker's own if they are streamed.
};

}  // namespace

std::unique_ptr<ConvPlan> make_winograd_plan(const Problem& problem, const WinogradScheme& scheme,
                                             int workers, const Cpu& cpu) {
  plan_bytes_made() += int64_t{sizeof(WinogradPlan)};  // It is larger than the cache allows for.
  return std::make_unique<WinogradPlan>(problem, scheme, workers, cpu);
}

}  // namespace tilefold::impl::conv
