#include "kernels/matrix_backlog.hpp"

namespace tilefold::impl {

Backlog::Backlog(jit::Builder& k, const MatrixGemm& gemm, const Epilogue& epilogue, int64_t idle)
    : k_(k), gemm_(gemm), epilogue_(epilogue), fields_(k.reserve_local(kFields * sizeof(int64_t))) {
  set(kWaiting, k.integer(0));
  set(kRow, k.integer(0));
  set(kColumn, k.integer(-idle));
  for (const Field field : {kRoom, kOtherRoom}) {
    set(field, k.local(std::min(gemm.positions(), kMatrixTilePixels) * position_bytes()));
  }
}

jit::Address Backlog::at(Field field) const {
  return k_.local_at(fields_) + field * int64_t{sizeof(int64_t)};
}

void Backlog::add(Range positions) const {
  finish(kMatrixTilePixels);
  const jit::Int full = room();
  set(kSums, k_.pointer(full + positions.begin * position_bytes()));
  set(kWaiting, k_.integer(positions.size()));
  set(kRoom, get(kOtherRoom));
  set(kOtherRoom, full);
}

void Backlog::finish(int64_t most_positions) const {
  const jit::Int count = get(kWaiting);
  k_.if_zero(count, {}, [&] {
    if (most_positions == 1) {
      set(kWaiting, k_.pointer(count + -1));
      return finish_positions([](const auto& body) { body(); });
    }
    const jit::Int rest = k_.pointer(count + -most_positions);
    k_.if_negative(
        rest, [&] { set(kWaiting, k_.integer(0)); },
        [&] {
          set(kWaiting, rest);
          k_.advance(count, k_.scaled(rest, -1));
        });
    finish_positions([&](const auto& body) { k_.repeat(count, body); });
  });
}

// Idle positions count as negative columns of the row after them.
void Backlog::finish_positions(const std::function<void(const jit::Builder::Body&)>& repeat) const {
  const jit::Int sums = get(kSums);
  const jit::Int column = get(kColumn);
  TilePlace place{.tensors_field = offsetof(ReduceArguments, tensors), .column = column};
  if (gemm_.rows > 1) place.row = get(kRow);
  repeat([&] {
    k_.if_negative(column, {}, [&] { finish_pixel(sums, place); });
    k_.advance(sums, position_bytes());
    k_.advance(column, 1);
    if (!place.row) return;
    k_.if_zero(k_.pointer(column + -gemm_.columns), [&] {
      k_.advance(column, -gemm_.pitch());
      k_.advance(*place.row, 1);
      set(kRow, *place.row);
    });
  });
  set(kSums, sums);
  set(kColumn, column);
}

void Backlog::finish_pixel(jit::Int sums, const TilePlace& place) const {
  std::vector<jit::Vec> values;
  for (int64_t offset = 0; offset < position_bytes(); offset += k_.vector_bytes()) {
    values.push_back(k_.load(sums + offset));
  }
  finish_tile(k_, epilogue_, {1, 1, gemm_.channels}, place, values);
}

}  // namespace tilefold::impl
