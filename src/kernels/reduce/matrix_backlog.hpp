// A backlog holds sums that have left the matrices and wait in memory for the epilogue. That takes
// a few pixels after each multiplication, so that the vector and the matrix units work at once.
#pragma once

#include "kernels/reduce/matrix_gemm.hpp"

namespace tilefold::impl {

class Backlog {
 public:
  // It holds these vectors of each position. A room is memory for the sums of one tile. With one
  // room, it must be empty when more sums are stored.
  Backlog(jit::Builder& k, const MatrixGemm& gemm, const Epilogue& epilogue, Range vectors,
          int rooms);

  int64_t position_bytes() const { return vectors_.size() * k_.vector_bytes(); }

  // Gives the room to store the next tile's sums in.
  jit::Address room() const;

  // Makes these positions of the room wait, and moves on to the next room. The backlog must be
  // empty.
  void add(Range positions) const;
  void ignore_next_addition() const { set(kIsLive, k_.integer(0)); }

  void finish_if_waiting(int64_t positions) const;
  void finish_all() const;

 private:
  // They are in memory, because the loops around the epilogue hold most integer registers.
  enum Field { kWaiting, kEnd, kRow, kColumn, kRoom, kOtherRoom, kIsLive, kFields };

  jit::Address at(Field field) const { return fields_ + field * int64_t{sizeof(int64_t)}; }
  jit::Int get(Field field) const { return k_.load_int(at(field)); }
  void set(Field field, jit::Int value) const { k_.store_int(at(field), value); }

  // A cursor starts at the first of the last `waiting` positions.
  struct Cursor {
    jit::Int sums;
    jit::Int column;
  };
  Cursor cursor(jit::Int waiting) const;

  void finish_position(const Cursor& cursor) const;
  void finish_pixels(const Cursor& cursor, int count) const;

  jit::Builder& k_;
  const MatrixGemm& gemm_;
  const Epilogue& epilogue_;
  Range vectors_;
  int rooms_;
  jit::Address fields_;
  jit::Address first_room_;
};

}  // namespace tilefold::impl
