#include "chain.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "host_threads.hpp"
#include "layer.hpp"

namespace tilefold::python {
namespace {

// (..., K) as the (N, K, D, H, W) of a convolution with a 1x1x1 kernel.
Dims with_last_as_channels(const Dims& dims, int64_t filler) {
  std::array<int64_t, TILEFOLD_MAX_RANK> all{};
  all.fill(filler);
  std::copy_backward(dims.begin(), dims.end(), all.end());
  return {all[0], all[4], all[1], all[2], all[3]};
}

Dims with_last(const Dims& dims, int64_t last) {
  std::array<int64_t, TILEFOLD_MAX_RANK> all{};
  std::copy(dims.begin(), dims.end(), all.begin());
  all[dims.size() - 1] = last;
  return std::span<const int64_t>(all).first(dims.size());
}

}  // namespace

Chain::Chain(size_t input_count, const std::vector<LinkSpec>& links,
             const std::vector<OutputSpec>& outputs, int32_t type)
    : input_count_(input_count), output_count_(outputs.size()), type_(static_cast<Type>(type)) {
  std::vector<size_t> last_reader(input_count + links.size());
  for (const auto& [owner, reads, rank, is_linear] : links) {
    Link link{owner, {}, reads, rank, is_linear};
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
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto [value, is_final] = outputs[i];
    Link& link = links_.at(value - input_count);
    link.output = i;
    link.is_final = is_final;
  }
  for (size_t value = input_count; value < last_reader.size(); ++value) {
    if (!links_[value - input_count].output) links_[last_reader[value]].last_reads.push_back(value);
  }
}

Chain::Value Chain::result_of(const Link& link, const std::vector<Value>& values,
                              bool wants_channels_last) {
  const Dims& input = values[link.reads[0]].shape;
  const size_t rank = link.rank != 0 ? link.rank : std::max<size_t>(input.size(), 1);
  for (const size_t value : link.reads) {
    if (values[value].shape.size() == rank) continue;
    throw std::invalid_argument("a tensor has " + std::to_string(values[value].shape.size()) +
                                " dimensions, not " + std::to_string(rank));
  }
  Dims shape = input;
  if (const auto* conv = std::get_if<const Conv*>(&link.layer)) {
    shape = link.is_linear
                ? with_last(input, (*conv)->output_shape(with_last_as_channels(input, 1))[1])
                : (*conv)->output_shape(input);
  } else if (const auto* pool = std::get_if<const Pool*>(&link.layer)) {
    shape = (*pool)->output_shape(input);
  }
  for (const size_t value : std::span(link.reads).subspan(1)) {
    const auto fits = [](int64_t operand, int64_t result) {
      return operand == result || operand == 1;
    };
    if (!std::ranges::equal(values[value].shape, shape, fits)) {
      throw std::invalid_argument("an operand does not broadcast to the result's shape");
    }
  }
  const bool is_last = !link.is_linear && (!link.is_final || wants_channels_last);
  const Layout layout = is_last ? Layout::channels_last : Layout::channels_first;
  return {shape, Tensor(nullptr, shape, layout).strides()};
}

// A result takes the place of a residual that it is the last to read, which is in the cache then.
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

nb::list Chain::run(const nb::tuple& inputs, bool wants_channels_last, int threads) const {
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
    Value result = result_of(link, values, wants_channels_last);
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

Tensor Chain::view_of(const Value& value, bool is_linear) const {
  if (!is_linear) return {{value.data, type_}, value.shape, value.strides};
  return {{value.data, type_},
          with_last_as_channels(value.shape, 1),
          with_last_as_channels(value.strides, 0)};
}

void Chain::compute(std::vector<Value>& values, size_t arena_bytes, int threads) const {
  const Arena arena(arena_bytes);
  HostThreads host(threads);
  std::vector<ConstTensor> operands;
  for (size_t i = 0; i < links_.size(); ++i) {
    const Link& link = links_[i];
    Value& result = values[input_count_ + i];
    if (!link.output) result.data = arena.start() + result.offset;
    operands.clear();
    for (const size_t value : std::span(link.reads).subspan(1)) {
      operands.push_back(view_of(values[value], link.is_linear));
    }
    const Tensor input = view_of(values[link.reads[0]], link.is_linear);
    const Tensor output = view_of(result, link.is_linear);
    std::visit([&](const auto* layer) { (*layer)(input, output, host.call(operands)); },
               link.layer);
  }
}

}  // namespace tilefold::python
