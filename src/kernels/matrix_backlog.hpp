// Sums that have left the matrices, and wait in memory for the epilogue. It takes a few pixels
// after each multiplication, so that the vector and the matrix units work at once.
#pragma once

#include "kernels/matrix_gemm.hpp"

namespace tilefold::impl {

class Backlog {
 public:
  // The first `idle` positions that it is given are dropped.
  Backlog(jit::Builder& k, const MatrixGemm& gemm, const Epilogue& epilogue, int64_t idle);

  int64_t position_bytes() const { return round_up(gemm_.channels, k_.lanes()) * kFloatBytes; }

  // For the sums of one tile.
  jit::Int room() const { return get(kRoom); }

  // Finishes all that waits. Then these positions of the room wait, and there is a new room.
  void add(Range positions) const;

  void finish(int64_t most_positions) const;

 private:
  // They are in memory, because the loops around the epilogue hold most integer registers.
  enum Field { kSums, kWaiting, kRow, kColumn, kRoom, kOtherRoom, kFields };

  jit::Address at(Field field) const;
  jit::Int get(Field field) const { return k_.load_int(at(field)); }
  void set(Field field, jit::Int value) const { k_.store_int(at(field), value); }

  void finish_positions(const std::function<void(const jit::Builder::Body&)>& repeat) const;
  void finish_pixel(jit::Int sums, const TilePlace& place) const;

  jit::Builder& k_;
  const MatrixGemm& gemm_;
  const Epilogue& epilogue_;
  int64_t fields_;
};

}  // namespace tilefold::impl
