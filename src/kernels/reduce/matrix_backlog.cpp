#include "kernels/reduce/matrix_backlog.hpp"

namespace tilefold::impl {

Backlog::Backlog(jit::Builder& k, const MatrixGemm& gemm, const Epilogue& epilogue, Range vectors,
                 int rooms)
    : k_(k),
      gemm_(gemm),
      epilogue_(epilogue),
      vectors_(vectors),
      rooms_(rooms),
      fields_(k.reserve_local(kFields * sizeof(int64_t))),
      first_room_(k.reserve_local(rooms * kMatrixTilePixels * position_bytes())) {
  for (const Field field : {kWaiting, kEnd, kRow, kColumn}) set(field, k.integer(0));
  set(kIsLive, k.integer(1));
  set(kRoom, k.pointer(first_room_));
  set(kOtherRoom, k.pointer(first_room_ + (rooms - 1) * kMatrixTilePixels * position_bytes()));
}

jit::Address Backlog::room() const { return rooms_ == 1 ? first_room_ : get(kRoom) + 0; }

void Backlog::add(Range positions) const {
  const jit::Int full = get(kRoom);
  set(kEnd, k_.pointer(full + positions.end * position_bytes()));
  set(kWaiting, k_.scaled(get(kIsLive), positions.size()));
  set(kIsLive, k_.integer(1));
  set(kRoom, get(kOtherRoom));
  set(kOtherRoom, full);
}

Backlog::Cursor Backlog::cursor(jit::Int waiting) const {
  const jit::Int sums = k_.scaled(waiting, -position_bytes());
  k_.advance(sums, get(kEnd));
  return {sums, get(kColumn)};
}

void Backlog::finish_if_waiting(int64_t positions) const {
  constexpr int64_t kMostPixels = 2;  // Any epilogue has the registers for these.
  const jit::Int waiting = get(kWaiting);
  const jit::Int rest = k_.pointer(waiting + -positions);
  k_.if_negative(rest, {}, [&] {
    set(kWaiting, rest);
    const Cursor next = cursor(waiting);
    if (gemm_.rows == 1) {
      for_each_tile(k_, positions, kMostPixels, {},
                    [&](Range tile) { finish_pixels(next, static_cast<int>(tile.size())); });
    } else {
      k_.repeat(positions, [&] { finish_position(next); });
    }
    set(kColumn, next.column);
  });
}

void Backlog::finish_all() const {
  const jit::Int waiting = get(kWaiting);
  const Cursor next = cursor(waiting);
  k_.repeat(waiting, [&] { finish_position(next); });
  set(kColumn, next.column);
  set(kWaiting, k_.integer(0));
}

// Idle positions count as negative columns of the row after them.
void Backlog::finish_position(const Cursor& cursor) const {
  if (gemm_.rows == 1) return finish_pixels(cursor, 1);
  const auto skip = [&] {
    k_.advance(cursor.sums, position_bytes());
    k_.advance(cursor.column, 1);
  };
  k_.if_negative(cursor.column, skip, [&] { finish_pixels(cursor, 1); });
  k_.if_zero(k_.pointer(cursor.column + -gemm_.columns), [&] {
    k_.advance(cursor.column, -gemm_.pitch());
    set(kRow, k_.pointer(get(kRow) + 1));
  });
}

void Backlog::finish_pixels(const Cursor& cursor, int count) const {
  std::vector<jit::Vec> values(count * vectors_.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = k_.load(cursor.sums + i * k_.vector_bytes());
  }
  const int first = static_cast<int>(vectors_.begin) * k_.lanes();
  const int end = std::min(gemm_.channels, static_cast<int>(vectors_.end) * k_.lanes());
  TilePlace place{.tensors_field = offsetof(ReduceArguments, tensors),
                  .column = cursor.column,
                  .first_channel = first};
  if (gemm_.rows > 1) place.row = get(kRow);
  finish_tile(k_, epilogue_, {1, count, end - first}, place, values);
  k_.advance(cursor.sums, count * position_bytes());
  k_.advance(cursor.column, count);
}

}  // namespace tilefold::impl
