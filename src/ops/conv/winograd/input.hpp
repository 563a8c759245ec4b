// Winograd's first stage, B^T d B. The weight gradient takes the outputs' gradient through it too.
#pragma once

#include "ops/conv/input_copy.hpp"
#include "ops/conv/winograd/tile_notes.hpp"
#include "ops/conv/winograd/tiling.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::conv {

// A tensor as the transform reads it: of each group, `chunk` channels at a time or what is left.
struct TiledTensor {
  std::array<Axis, kAxes> axes;  // The tensor is the input of these axes.
  Strides strides;
  int64_t groups;
  int64_t channels;
  int64_t chunk;
  int64_t terms = 1;
  int64_t term_words = 0;  // The words from one term to the next in a plane.
  Prologue prologue{};

  static TiledTensor input_of(const Problem& problem, int64_t chunk, int64_t terms,
                              int64_t term_words) {
    return {problem.axes, problem.input, problem.groups, problem.group_inputs,
            chunk,        terms,         term_words,     problem.prologue};
  }
};

// A prologue stages so few channels at a time that one tile has no more values than this.
constexpr int64_t kMostStagedTileFloats = 32 << 10;

// Terms too narrow to fill vectors are staged side by side, and transformed as one.
inline bool gathers_terms(int64_t channels, int64_t terms, Type type) {
  return channels < kLineFloats && terms > 1 && !is_integer(type);
}

// Gives the input's transform, into planes that are this far apart.
TransformShape input_transform_shape(const Problem& problem, const Tile& tile,
                                     int64_t plane_stride);

// The parts of a call that only some transforms take. Each starts at the call's first channel or
// tile.
struct InputExtras {
  const uint8_t* zero_points = nullptr;  // There is one for each channel, in the input's type.
  const float* weights = nullptr;  // For a transform that measures, as weigh_inputs gives them.
  TileNotes* notes = nullptr;
};

class InputTransform {
 public:
  // A tile has `plane_row` floats in each plane. No run will have more tiles than `longest_run`.
  InputTransform(const TiledTensor& tensor, const Tile& tile, TransformShape shape,
                 int64_t plane_row, int64_t longest_run, const Cpu& cpu, ScratchLayout& layout);

  // `taps` are the terms' first. `planes` points to the row of the run's first tile.
  void operator()(const InputData& input, const TileRun& run, std::span<const Point> taps,
                  Range channels, Word* planes, std::byte* scratch,
                  const InputExtras& extras = {}) const;

 private:
  // What some tiles of a run newly read for one term, counted in steps from its corner.
  struct Patch {
    Point corner;
    Box inside;
  };

  int64_t columns_of(int64_t tiles) const { return (tiles - 1) * tile_width_ + spans_[kWidth]; }
  // Gives the columns that these tiles of a run read, and no tile before them does.
  Range new_columns(Range tiles) const {
    return {tiles.begin == 0 ? 0 : columns_of(tiles.begin), columns_of(tiles.end)};
  }
  Patch patch_of(const TileRun& run, const Point& tap, Range tiles) const;
  void plan_staging(const TiledTensor& tensor, int64_t longest_run, const Target& target,
                    ScratchLayout& layout);
  void stage(const InputData& input, const Patch& patch, Range channels, std::byte* staged) const;
  void transform(const void* origin, const Box& inside, Range tiles, int64_t channels,
                 const InputExtras& extras, void* planes, std::byte* scratch) const;
  void list_pixels(const void* origin, const Box& inside, int64_t columns, const void* padding,
                   const void** pixels) const;

  std::array<Axis, kAxes> axes_;
  Point steps_{};  // The distance between a tile's inputs.
  Point spans_{1, 1, 1, 1};
  int64_t tile_width_;
  Strides caller_;
  int64_t plane_row_;
  int64_t term_words_;
  bool gathers_;
  bool in_place_;
  int64_t chunk_;  // The channels that it takes at a time.
  Type read_type_;
  Type plane_type_;
  Point read_bytes_{};  // The bytes between a tile's inputs, where the kernel finds them.
  std::vector<float> zeros_;
  Slot<const void*> pixels_;
  Slot<float> gathered_weights_;
  BySize<ForwardTransform> transform_;

  // These stage an input that has a prologue, or whose channels are not contiguous. A run is staged
  // in pieces, which take turns in two places, since each overlaps the one before.
  InputCopy copy_;
  int64_t piece_tiles_;
  std::array<Slot<std::byte>, 2> staged_;
  int64_t copied_columns_ = 1;  // So many columns are copied for each that is read.
};

}  // namespace tilefold::impl::conv
