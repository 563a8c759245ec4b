#include "ops/norm/training/kernels.hpp"

namespace tilefold::impl::norm {
namespace {

// A kernel's place in one tensor.
class Cursor {
 public:
  Cursor(jit::Builder& k, size_t field, Stream stream)
      : k_(k), place_(k.argument(field)), stream_(stream) {}

  jit::Address at(int64_t elements) const { return place_ + elements * size_of(stream_.type); }
  jit::Vec load(int pixel, int lanes) const {
    return k_.load(at(pixel * stream_.pitch), lanes, stream_.type);
  }
  void store(int pixel, jit::Vec value, int lanes) const {
    k_.store(at(pixel * stream_.pitch), value, lanes, stream_.type);
  }
  void advance(int64_t pixels, int64_t elements) const {
    k_.advance(place_, (pixels * stream_.pitch + elements) * size_of(stream_.type));
  }

 private:
  jit::Builder& k_;
  jit::Int place_;
  Stream stream_;
};

class PieceWriter {
 public:
  using Table = std::array<jit::Vec, kTablePlanes>;

  PieceWriter(const Target& target, const Streams& streams)
      : k(target),
        x(k, offsetof(PieceArguments, x), streams.x),
        grad(k, offsetof(PieceArguments, grad), streams.grad),
        result(k, offsetof(PieceArguments, result), streams.result),
        table(k, offsetof(PieceArguments, table), {}),
        plane_(streams.plane) {}

  // Gives the first `count` coefficients of some channels, or with no `lanes` those of one.
  Table coefficients(int count, std::optional<int> lanes) {
    Table found;
    for (int i = 0; i < count; ++i) {
      found[i] = lanes ? k.load(table.at(i * plane_), *lanes) : k.broadcast(table.at(i * plane_));
    }
    return found;
  }

  void map(Pass pass, const Table& with, int pixel, int lanes) const {
    const jit::Vec centred = x.load(pixel, lanes) - with[kTableCenter];
    if (pass == Pass::forward) {
      return result.store(pixel, fma(centred, with[kTableGain], with[kTableOffset]), lanes);
    }
    const jit::Vec rest = fma(centred * with[kTableGain], with[kTableSlope], with[kTableOffset]);
    result.store(pixel, fma(grad.load(pixel, lanes), with[kTableFactor], rest), lanes);
  }

  // Calls visit(pixels, lanes) for each vector of channels in each step, in the order of memory.
  void sweep(int64_t channels, const std::function<void(int, int)>& visit) {
    const auto step = [&](int pixels) {
      k.for_each_vector(channels, [&](int lanes) {
        visit(pixels, lanes);
        for (const Cursor* cursor : {&x, &grad, &result, &table}) cursor->advance(0, lanes);
      });
      for (const Cursor* cursor : {&x, &grad, &result, &table}) cursor->advance(pixels, -channels);
    };
    k.repeat(k.argument(offsetof(PieceArguments, steps)), [&] { step(kPieceStep); });
    k.repeat(k.argument(offsetof(PieceArguments, rest)), [&] { step(1); });
  }

  jit::Builder k;
  Cursor x;
  Cursor grad;
  Cursor result;
  Cursor table;

 private:
  int64_t plane_;
};

int planes_of(Pass pass) { return pass == Pass::forward ? kTableSlope : kTablePlanes; }

}  // namespace

PieceKernel generate_map_of_pixels(const Target& target, Pass pass, const Streams& streams,
                                   int64_t channels) {
  PieceWriter writer(target, streams);
  writer.sweep(channels, [&](int pixels, int lanes) {
    const PieceWriter::Table table = writer.coefficients(planes_of(pass), lanes);
    for (int pixel = 0; pixel < pixels; ++pixel) writer.map(pass, table, pixel, lanes);
  });
  return PieceKernel(writer.k);
}

PieceKernel generate_gradient_sums(const Target& target, const Streams& streams, int64_t channels) {
  PieceWriter writer(target, streams);
  writer.sweep(channels, [&](int pixels, int lanes) {
    const PieceWriter::Table table = writer.coefficients(kTableOffset, lanes);
    std::array<jit::Vec, 2> sums;
    for (int pixel = 0; pixel < pixels; ++pixel) {
      const jit::Vec u = (writer.x.load(pixel, lanes) - table[kTableCenter]) * table[kTableGain];
      const jit::Vec g = writer.grad.load(pixel, lanes);
      sums = pixel == 0 ? std::array{g, g * u} : std::array{sums[0] + g, fma(g, u, sums[1])};
    }
    for (int i = 0; i < 2; ++i) {  // The planes have room for whole vectors.
      const jit::Address total = writer.result.at(i * streams.plane);
      writer.k.store(total, sums[i] + writer.k.load(total));
    }
  });
  return PieceKernel(writer.k);
}

PieceKernel generate_map_of_channel(const Target& target, Pass pass, const Streams& streams,
                                    int64_t pixels) {
  PieceWriter writer(target, streams);
  const PieceWriter::Table table = writer.coefficients(planes_of(pass), std::nullopt);
  writer.k.for_each_vector(pixels, [&](int lanes) {
    writer.map(pass, table, 0, lanes);
    for (const Cursor* cursor : {&writer.x, &writer.grad, &writer.result}) {
      cursor->advance(0, lanes);
    }
  });
  return PieceKernel(writer.k);
}

}  // namespace tilefold::impl::norm
