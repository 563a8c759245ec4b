// Generates the transform from planes to planes, which serves weights and their gradient.
#include "kernels/winograd/column_writer.hpp"

namespace tilefold::impl {

PlaneTransform generate_plane_transform(const Target& target, const TransformShape& shape,
                                        const PlaneStrides& from_strides,
                                        const PlaneStrides& to_strides, int64_t floats) {
  const Matrix& horizontal = shape.matrices[2];
  jit::Builder k(target);
  const Multiplier multiplier(k, shape.arithmetic);
  const ColumnWriter outer(k, shape.matrices, multiplier);
  const int64_t width = std::ssize(horizontal[0]);
  const auto bytes_to = [](const PlaneStrides& strides, int64_t i, int64_t rows, int64_t j) {
    return (i / rows * strides[0] + i % rows * strides[1] + j * strides[2]) * kFloatBytes;
  };
  const int64_t line_bytes = ChannelLine::most(k) * kFloatBytes;
  const jit::Address half_done = k.reserve_local(outer.outputs() * width * line_bytes);
  const auto cell = [&](int64_t vector, int64_t i, int64_t j) {
    return half_done + ((i * width + j) * line_bytes + vector * k.vector_bytes());
  };
  const jit::Int from = k.argument(offsetof(PlaneArguments, from));
  const jit::Int to = k.argument(offsetof(PlaneArguments, to));
  const int64_t step_bytes = k.lanes() * size_of(shape.type);
  for_each_line(k, floats * kFloatBytes / size_of(shape.type), [&](const ChannelLine& line) {
    for (int64_t j = 0; j < width; ++j) {
      const auto read = [&](int64_t vector, int64_t i) {
        if (shape.fold > 0 && i * shape.fold + j >= shape.folded_taps) return k.variable(0.F);
        const jit::Address at = from + bytes_to(from_strides, i, outer.height(), j);
        const jit::Vec value = k.load(at + vector * step_bytes, k.lanes(), shape.type);
        if (vector == 0 && shape.read_ahead != 0)
          k.prefetch_l2(at + shape.read_ahead * kFloatBytes);
        return value;
      };
      outer.write(line, read, [&](int64_t vector, int64_t i, jit::Vec value) {
        k.store(cell(vector, i, j), value);
      });
    }
    for (int64_t i = 0; i < outer.outputs(); ++i) {
      for (int64_t vector = 0; vector < line.vectors(); ++vector) {
        const auto write = [&](int64_t j, jit::Vec value) {
          const jit::Address place = to + bytes_to(to_strides, i, outer.rows(), j);
          k.store(place + vector * step_bytes, value, k.lanes(), shape.plane_type());
          if (vector == 0 && shape.has_few_planes()) k.prefetch_l1(place + kLineBytes);
        };
        multiplier.apply(horizontal, load_all(k, cell(vector, i, 0), line_bytes, width), write);
      }
    }
    k.advance(from, line.vectors() * step_bytes);
    k.advance(to, line.vectors() * step_bytes);
  });
  return PlaneTransform(k);
}

}  // namespace tilefold::impl
