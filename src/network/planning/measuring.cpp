#include "network/planning/measuring.hpp"

#include "ops/conv/layer.hpp"
#include "ops/core/pieces.hpp"

namespace tilefold::impl::network {
namespace {

// A piece is complete only after a whole row of Winograd's tiles, and has mostly left L2 by then.
bool is_direct(const conv::Layer& layer, const Action& action) {
  bool direct = false;
  action.with_call(without_data, {}, [&](const Call& call) {
    const conv::Problem problem = layer.problem_of(call);
    direct =
        conv::choose_scheme(problem, layer.menu(problem), layer.cpu(), 1).winograd() == nullptr;
  });
  return direct;
}

}  // namespace

std::vector<View> measure_while_writing(const View& value, Action& writer, Storage& storage) {
  const auto* const layer = dynamic_cast<const conv::Layer*>(writer.operation.get());
  const bool writes_it =
      writer.output.shares_memory_with(value) && writer.output.is_laid_out_as(value);
  if (layer == nullptr || !writes_it) return {};
  // A smaller value is read again from the cache just as quickly.
  const int64_t least_bytes = 4 * layer->cpu().tuning.l2_bytes;
  if (value.shape().elements() * size_of(value.tensor.type) <= least_bytes) return {};
  if (!writer.moments) {
    if (!is_direct(*layer, writer)) return {};
    const Shape shape = PieceCut(value.shape()).table_shape();
    View table = storage.temporary(shape, Type::f32, kRowMajor);
    table.tensor.strides = Tensor::dense(nullptr, shape).strides;
    writer.moments = table;
  }
  return {*writer.moments};
}

}  // namespace tilefold::impl::network
