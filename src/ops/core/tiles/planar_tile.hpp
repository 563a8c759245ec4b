// A planar tile has neighbouring pixels of one channel in a vector's lanes, so a sliding window
// takes channels-first tensors as they are, without transposing them.
#pragma once

#include "ops/core/post_op_chain.hpp"
#include "ops/core/tiles/image_tiles.hpp"

namespace tilefold::impl {

// Gives the tiles, if the layouts suit them and the rows fill most of the lanes.
std::optional<ImageTiles> planar_tiles(const std::array<Axis, kAxes>& axes, const Strides& input,
                                       const Destination& destination, const Target& target);

// A task takes a block of the tiles of so many channels.
struct PlanarTasks {
  PlanarTasks(const ImageTiles& image, int64_t all_channels, int64_t tiles_each);

  Point block;
  int64_t channels;
};

class PlanarTile {
 public:
  // The registers that reading takes, with the vector that it gives.
  static constexpr int kRegisters = 4;

  // Records loops over the call's channels and their tiles. `begin` gets each channel's number.
  static void for_each(jit::Builder& k, const ImageTiles& image, const Strides& input,
                       const std::function<void(jit::Int)>& begin,
                       const std::function<void(const PlanarTile&)>& body);

  const TileForm& rows() const { return rows_.form; }
  int64_t vectors() const { return ceil_div(columns_.form.outputs, k_.lanes()); }

  // These give a row's and a lane's output in the first tile of this form.
  int64_t row_at(int64_t row) const { return image_.rows().outputs_of(rows_.tiles).begin + row; }
  int64_t column_at(int64_t vector, int lane) const {
    return image_.columns().outputs_of(columns_.tiles).begin + output_in(vector, lane);
  }

  // Reads one of the rows' inputs. It calls visit(vector, tap, values) with each vector's taps in
  // order, and with the bits of `padding` in the lanes that fall on it.
  using Visit = std::function<void(int64_t, int64_t, jit::Vec)>;
  void read(int64_t row, uint32_t padding, const Visit& visit) const;

  // Takes the results, in the order [row][vector], through the post-ops to the output.
  void finish(const Destination& destination, std::vector<jit::Vec> results) const;

 private:
  PlanarTile(jit::Builder& k, const ImageTiles& image, const Strides& strides, jit::Int channel,
             const ImageTiles::Run& rows, const ImageTiles::Run& columns);

  const Axis& width() const { return image_.columns().axis(); }
  int64_t output_in(int64_t vector, int lane) const;
  jit::Vec load(int64_t row, int64_t column) const;
  void prefetch(int64_t row) const;
  void read_taps(int64_t row, int64_t vector, Range taps, uint32_t padding,
                 const Visit& visit) const;
  jit::Vec padded(jit::Vec values, int64_t vector, int64_t tap, uint32_t padding) const;

  jit::Builder& k_;
  const ImageTiles& image_;
  const Strides& strides_;
  jit::Int channel_;
  const ImageTiles::Run& rows_;
  const ImageTiles::Run& columns_;
  jit::Int input_;
};

}  // namespace tilefold::impl
