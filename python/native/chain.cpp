#include "chain.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/memory.hpp"
#include "host_threads.hpp"
#include "layer.hpp"

namespace tilefold::python {
namespace {

// The arena is the buffer for a chain's intermediate tensors. A thread keeps its last one unless
// that is large, since touching fresh pages takes longer than a cheap layer does.
constexpr int64_t kMostKeptBytes = 64 << 20;
thread_local impl::Buffer kept_arena;

// A call takes the arena away while it runs, since a signal handler may run another chain.
impl::Buffer take_arena(size_t bytes) {
  if (std::cmp_less_equal(bytes, kept_arena.size())) return std::exchange(kept_arena, {});
  kept_arena = {};
  try {
    const auto bounded = static_cast<int64_t>(std::min<size_t>(bytes, impl::kHuge));
    return impl::Buffer(impl::round_up(bounded, impl::kHugePageBytes));
  } catch (const std::bad_alloc&) {
    throw Error(TILEFOLD_OUT_OF_MEMORY,
                "out of memory for the tensors between layers, which take " +
                    std::to_string(bytes) + " bytes");
  }
}

// Adds axes in front, as broadcasting does.
Dims with_rank(const Dims& dims, size_t rank, int64_t filler) {
  std::array<int64_t, TILEFOLD_MAX_RANK> all{};
  all.fill(filler);
  std::copy_backward(dims.begin(), dims.end(), all.end());
  return std::span<const int64_t>(all).last(rank);
}

// Turns a linear layer's (..., K) into the (N, K, D, H, W) of a convolution with a 1x1x1 kernel.
Dims with_last_as_channels(const Dims& dims, int64_t filler) {
  const Dims all = with_rank(dims, TILEFOLD_MAX_RANK, filler);
  return {all[0], all[4], all[1], all[2], all[3]};
}

Dims with_last(const Dims& dims, int64_t last) {
  std::array<int64_t, TILEFOLD_MAX_RANK> all{};
  std::copy(dims.begin(), dims.end(), all.begin());
  all[dims.size() - 1] = last;
  return std::span<const int64_t>(all).first(dims.size());
}

Dims dense_strides(const Dims& shape, const std::vector<size_t>& order) {
  std::array<int64_t, TILEFOLD_MAX_RANK> strides{};
  int64_t span = 1;
  for (size_t place = order.size(); place > 0; --place) {
    const size_t axis = order[place - 1];
    strides.at(axis) = span;
    span *= std::max<int64_t>(shape[axis], 1);
  }
  return std::span<const int64_t>(strides).first(shape.size());
}

}  // namespace

Chain::Chain(size_t input_count, const std::vector<LinkSpec>& links,
             const std::vector<size_t>& outputs, int32_t type)
    : input_count_(input_count), output_count_(outputs.size()), type_(static_cast<Type>(type)) {
  std::vector<size_t> last_reader(input_count + links.size());
  for (const auto& [owner, reads, order, is_linear] : links) {
    Link link{owner, {}, reads, order, is_linear};
    if (nb::isinstance<Pool>(owner)) {
      link.layer = nb::cast<const Pool*>(owner);
    } else if (nb::isinstance<Lrn>(owner)) {
      link.layer = nb::cast<const Lrn*>(owner);
    } else {
      link.layer = &nb::cast<const Layer&>(owner).conv();
    }
    for (const size_t value : reads) last_reader.at(value) = links_.size();
    last_reader[input_count + links_.size()] = links_.size();
    links_.push_back(std::move(link));
  }
  for (size_t i = 0; i < outputs.size(); ++i) links_.at(outputs[i] - input_count).output = i;
  for (size_t value = input_count; value < last_reader.size(); ++value) {
    if (!links_[value - input_count].output) links_[last_reader[value]].last_reads.push_back(value);
  }
}

Chain::Value Chain::result_of(const Link& link, const std::vector<Value>& values) {
  const Dims& input = values[link.reads[0]].shape;
  if (input.size() != link.order.size()) {
    throw std::invalid_argument("the input has " + std::to_string(input.size()) +
                                " dimensions, not " + std::to_string(link.order.size()));
  }
  Dims shape = input;
  if (const auto* conv = std::get_if<const Conv*>(&link.layer)) {
    shape = link.is_linear
                ? with_last(input, (*conv)->output_shape(with_last_as_channels(input, 1))[1])
                : (*conv)->output_shape(input);
  } else if (const auto* pool = std::get_if<const Pool*>(&link.layer)) {
    shape = (*pool)->output_shape(input);
  }
  return {shape, dense_strides(shape, link.order)};
}

// Gives a result's offset in the arena. It overwrites an operand of the same form that no later
// link reads, such as a residual, because that memory is in the cache already.
size_t Chain::place(const Link& link, const Value& result, const std::vector<Value>& values,
                    Placement& placement) const {
  const auto is_spent_operand = [&](size_t value) {
    return value < values.size() && value != link.reads[0] && values[value].shape == result.shape &&
           values[value].strides == result.strides;
  };
  const auto spent = std::ranges::find_if(link.last_reads, is_spent_operand);
  if (spent != link.last_reads.end()) return values[*spent].offset;
  return placement.add(bytes_of(result.shape, type_));
}

nb::list Chain::run(const nb::tuple& inputs, int threads) const {
  Views views("layer");
  std::vector<Value> values;
  values.reserve(input_count_ + links_.size());
  for (size_t i = 0; i < input_count_; ++i) {
    const ConstTensor input = views.torch_input(inputs[i], "an input");
    if (input.type() != type_) throw nb::type_error("an input's dtype is not the layer's");
    values.push_back({input.shape(), input.strides(), input.c_tensor()->data});
  }

  nb::list outputs;
  for (size_t i = 0; i < output_count_; ++i) outputs.append(nb::none());
  Placement placement;
  for (const Link& link : links_) {
    Value result = result_of(link, values);
    if (link.output) {
      const Output output = views.torch_result(inputs[0], result.shape, result.strides);
      outputs[*link.output] = output.array;
      result.data = output.tensor.c_tensor()->data;
    } else {
      result.offset = place(link, result, values, placement);
    }
    values.push_back(result);
    for (const size_t value : link.last_reads) {
      const bool is_reused = !link.output && values[value].offset == result.offset;
      if (!is_reused) placement.remove(values[value].offset);
    }
  }
  const nb::gil_scoped_release unlocked;
  compute(values, placement.peak(), threads);
  return outputs;
}

Tensor Chain::view_of(const Value& value, const Link& link) const {
  if (!link.is_linear) {
    const size_t rank = link.order.size();
    return {
        {value.data, type_}, with_rank(value.shape, rank, 1), with_rank(value.strides, rank, 0)};
  }
  return {{value.data, type_},
          with_last_as_channels(value.shape, 1),
          with_last_as_channels(value.strides, 0)};
}

void Chain::compute(std::vector<Value>& values, size_t arena_bytes, int threads) const {
  impl::Buffer arena = take_arena(arena_bytes);
  HostThreads host(threads);
  std::vector<ConstTensor> operands;
  for (size_t i = 0; i < links_.size(); ++i) {
    const Link& link = links_[i];
    Value& result = values[input_count_ + i];
    if (!link.output) result.data = arena.bytes() + result.offset;
    operands.clear();
    for (const size_t value : std::span(link.reads).subspan(1)) {
      operands.push_back(view_of(values[value], link));
    }
    const Tensor input = view_of(values[link.reads[0]], link);
    const Tensor output = view_of(result, link);
    std::visit([&](const auto* layer) { (*layer)(input, output, host.call(operands)); },
               link.layer);
  }
  if (arena.size() <= kMostKeptBytes) kept_arena = std::move(arena);
}

}  // namespace tilefold::python
