// The depthwise kernel for channels-first tensors. It reads each row of a tile's input once, for
// all the outputs whose windows hold it.
#include <map>

#include "ops/conv/depthwise/kernels.hpp"
#include "ops/core/tiles/planar_tile.hpp"

namespace tilefold::impl::conv {
namespace {

// `table` has a vector for each tap. Weights take the registers that the sums do not need yet, and
// each FMA reads any other from the table.
void convolve_planar_tile(jit::Builder& k, const Problem& problem, const PlanarTile& tile,
                          jit::Address table) {
  std::vector<jit::Vec> sums(tile.rows().outputs * tile.vectors(), k.constant(0));
  std::map<int64_t, jit::Vec> held;
  int64_t begun = 0;  // The rows that have sums.
  const auto weight = [&](int64_t tap) {
    const jit::Address place = table + tap * k.vector_bytes();
    // A lone row is done with each weight before it takes the next.
    const int64_t room =
        tile.rows().terms.size() == 1
            ? problem.depth()
            : k.target().registers - begun * tile.vectors() - PlanarTile::kRegisters;
    if (tap >= room) return k.operand(place, k.lanes());
    if (!held.contains(tap)) held[tap] = k.load(place);
    return held[tap];
  };
  for (int64_t row = tile.rows().inputs.begin; row < tile.rows().inputs.end; ++row) {
    const std::vector<TileForm::Term> readers = tile.rows().readers_of(row);
    if (readers.empty()) continue;
    for (const TileForm::Term& reader : readers) begun = std::max(begun, reader.output + 1);
    tile.read(row, 0, [&](int64_t vector, int64_t tap, jit::Vec values) {
      for (const TileForm::Term& reader : readers) {
        jit::Vec& sum = sums[reader.output * tile.vectors() + vector];
        sum = fma(values, weight(reader.tap * problem.axes[kWidth].taps + tap), sum);
      }
    });
  }
  for (jit::Vec& sum : sums) {
    if (!sum.source.is_value()) sum = k.variable(sum);
  }
  tile.finish(problem, sums);
}

}  // namespace

TileKernel generate_planar_depthwise(const Problem& problem, const ImageTiles& image,
                                     const Target& target) {
  jit::Builder k(target);
  const jit::Address table = k.reserve_local(problem.depth() * k.vector_bytes());
  const auto spread_weights = [&](jit::Int channel) {
    const jit::Int weight = k.argument(offsetof(TileArguments, factors));
    const jit::Int step = k.argument(offsetof(TileArguments, factor_step));
    k.advance(weight, k.scaled(channel, kFloatBytes));
    for (int64_t tap = 0; tap < problem.depth(); ++tap) {
      k.store(table + tap * k.vector_bytes(), k.broadcast(weight + 0));
      k.advance(weight, step);
    }
  };
  PlanarTile::for_each(k, image, problem.input, spread_weights, [&](const PlanarTile& tile) {
    convolve_planar_tile(k, problem, tile, table);
  });
  return TileKernel(k);
}

}  // namespace tilefold::impl::conv
