#include "network/planning/measuring.hpp"

#include "ops/conv/layer.hpp"
#include "ops/core/pieces.hpp"

namespace tilefold::impl::network {

std::vector<View> measure_while_writing(const View& value, Action& writer, Storage& storage) {
  const auto* const layer = dynamic_cast<const conv::Layer*>(writer.operation.get());
  const bool writes_it =
      writer.output.shares_memory_with(value) && writer.output.is_laid_out_as(value);
  if (layer == nullptr || !writes_it) return {};
  // A smaller value is read again from the cache just as quickly.
  const int64_t least_bytes = 4 * layer->cpu().tuning.l2_bytes;
  if (value.shape().elements() * size_of(value.tensor.type) <= least_bytes) return {};
  if (!writer.moments) {
    const Shape shape = PieceCut(value.shape()).table_shape();
    View table = storage.temporary(shape, Type::f32, kRowMajor);
    table.tensor.strides = Tensor::dense(nullptr, shape).strides;
    writer.moments = table;
  }
  return {*writer.moments};
}

}  // namespace tilefold::impl::network
