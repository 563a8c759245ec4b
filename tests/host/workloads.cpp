#include "tests/host/workloads.hpp"

#include <sys/mman.h>

#include <cmath>
#include <cstdlib>

#include "base/type.hpp"

namespace tilefold {
namespace {

using Given = Workload::Tensors;

// A function must be copyable, and layers are not.
template <class Layer, class Use>
Workload::Run shared(Layer layer, Use use) {
  return [use, layer = std::make_shared<Layer>(std::move(layer))](Given t, const Call& call) {
    use(*layer, t, call);
  };
}

// Calls visit(element, a number that depends on its logical index).
template <class Visit>
void visit_elements(const Tensor& tensor, bool same_rows, const Visit& visit) {
  const tilefold_tensor& view = *tensor.c_tensor();
  const auto count = static_cast<int64_t>(tensor.shape().product());
  for (int64_t element = 0; element < count; ++element) {
    int64_t offset = 0;
    uint64_t hash = 0;
    for (int64_t axis = view.rank - 1, rest = element; axis >= 0; rest /= view.shape[axis--]) {
      const int64_t index = rest % view.shape[axis];
      offset += index * view.strides[axis];
      if (axis != 2 || !same_rows) hash = (hash + index + 1) * 0x9e3779b97f4a7c15;
    }
    visit(impl::moved(view.data, offset * element_bytes(tensor.type())), hash >> 40);
  }
}

std::vector<int64_t> strides_for(const Argument& argument, const Placement& placement) {
  const Dims dense = ConstTensor(nullptr, argument.shape, placement.layout).strides();
  std::vector<int64_t> strides(dense.begin(), dense.end());
  if (0 <= placement.axis && placement.axis < std::ssize(strides)) {
    strides[placement.axis] = static_cast<int64_t>(argument.shape.product()) + placement.gap;
  }
  if (placement.shares_rows && !argument.written && strides.size() > 2) strides[2] = 0;
  return strides;
}

// Most of what is fused around convolutions. The tensors are the input, the weights and the output.
Workload::Run small_unet(Given given) {
  Network network;
  const auto conv = [&](Value x, int64_t padding = 1) {
    return network.conv(x, given[1], {}, {.padding = padding});
  };
  const Value skip = conv(network.instance_norm(conv(network.input(4))).apply(PostOp::relu()));
  const Value low = network.pool(skip, PoolKind::max, 2, {.ceil_mode = true});
  const Value up = network.slice(conv(network.resize(low, {.scales = {2}})), 3, 0, skip.extent(3));
  const Value padded = network.pad(up, {1, 1}, {1, 1}, PadMode::replicate);
  network.output(network.concat({conv(padded, 0), skip}));
  return shared(std::move(network),
                [](const Network& whole, Given t, const Call& call) { whole(t[0], t[2], call); });
}

// The other operations, with two inputs and two outputs.
Workload::Run small_attention(Given /*given*/) {
  Network network;
  const Value x = network.input(4, Type::bf16);
  const Value keys = network.transpose(network.input(4, Type::bf16), {0, 1, 3, 2});
  const Value scores = network.softmax(network.matmul(network.layer_norm(x, {}, 1), keys) * 0.25F);
  const Value y = network.matmul(scores, x) * network.mean(x, {2, 3}, true);
  network.output(y);
  network.output(network.resize(y, {.scales = {1, 2}, .mode = ResizeMode::linear}));
  return shared(std::move(network), [](const Network& whole, Given t, const Call& call) {
    whole(t.first(2), t.last(2), call);
  });
}

}  // namespace

std::vector<Workload> workloads(int64_t batch, int64_t height, int64_t width) {
  const auto in = [&](Type type = Type::f32) { return Argument{{batch, 16, height, width}, type}; };
  const auto fixed = [](const Dims& shape, Type type = Type::f32) {
    return Argument{shape, type, Argument::parameter};
  };
  const auto out = [](Argument argument) {
    argument.written = true;
    return argument;
  };
  const Argument weights = fixed({16, 16, 3, 3});
  const Argument bias = fixed({16});
  const ConvOptions direct{.padding = 1, .algorithm = Algorithm::direct};
  const ConvOptions winograd{.padding = 1, .algorithm = Algorithm::winograd};
  const ConvOptions depthwise{.padding = 1, .groups = 16, .algorithm = Algorithm::direct};
  constexpr float kWinogradError = 0.01F;  // Of sums up to about 100.

  const auto conv = [](const ConvOptions& options, const Call& quantized = {}) {
    return [=](Given given) {
      return shared(Conv(given[1], options), [=](const Conv& layer, Given t, Call call) {
        call.input = quantized.input;
        call.output = quantized.output;
        layer(t[0], t[2], call);
      });
    };
  };
  const auto fused = [=](Given given) {
    ConvOptions options = direct;
    options.post_ops = {PostOp::add(), PostOp::relu(0.5F), PostOp::mul(given[3])};
    return shared(Conv(given[1], given[3], options), [](const Conv& layer, Given t, Call call) {
      call.operands = t[4];
      layer(t[0], t[2], call);
    });
  };
  const auto training = [](Pass pass, const ConvOptions& options) {
    return [=](Given given) {
      return shared(TrainingConv(given[1].shape(), options),
                    [=](const TrainingConv& layer, Given t, const Call& call) {
                      if (pass == Pass::forward) return layer.forward(t[0], t[1], t[3], t[2], call);
                      if (pass == Pass::backward_data)
                        return layer.backward_data(t[2], t[1], t[0], call);
                      layer.backward_weights(t[2], t[0], t[1], t[3], call);
                    });
    };
  };
  const auto either_pass = [](const auto& layer, Given t, const Call& call) {
    if (t.size() == 2) return layer(t[0], t[1], call);
    layer.backward(t[2], t[0], t[1], call);
  };
  const auto pool = [=](PoolKind kind) {
    return [=](Given) { return shared(Pool(kind, 3, {.stride = 1, .padding = 1}), either_pass); };
  };
  const auto lrn = [=](LrnRegion region) {
    return [=](Given) { return shared(Lrn(3, {.alpha = 1, .region = region}), either_pass); };
  };
  const auto quantize = [](Given) -> Workload::Run {
    return [](Given t, Call call) {
      call.output = {0.25F, 100};
      reorder(t[0], t[1], call);
    };
  };
  const auto over_channels = [](Given) -> Workload::Run {
    return [](Given t, const Call& call) { softmax(t[0], t[1], 1, call); };
  };

  const Type bf16 = Type::bf16;
  const Type u8 = Type::u8;
  return {
      {"f32_fused", {in(), weights, out(in()), bias, in(Type::s8)}, fused},
      {"f32_winograd", {in(), weights, out(in())}, conv(winograd), kWinogradError},
      {"f32_depthwise", {in(), fixed({16, 1, 3, 3}), out(in())}, conv(depthwise)},
      {"f32_transposed",
       {in(), fixed({16, 8, 3, 2}), out({{batch, 8, height, 2 * width}})},
       conv({.stride = {1, 2},
             .padding = {1, 0},
             .transposed = true,
             .algorithm = Algorithm::direct})},
      {"bf16_conv", {in(bf16), fixed(weights.shape, bf16), out(in(bf16))}, conv(direct)},
      {"int8_conv",
       {in(u8), fixed(weights.shape, Type::s8), out(in(u8))},
       conv({.padding = 1}, {.input = {0.5F}, .output = {1.F, 128}})},
      {"f32_training", {in(), weights, out(in()), bias}, training(Pass::forward, direct)},
      {"f32_data_gradient",
       {out(in()), weights, in()},
       training(Pass::backward_data, winograd),
       kWinogradError},
      {"f32_weight_gradient",
       {in(), out(weights), in(), out(bias)},
       training(Pass::backward_weights, direct)},
      {"f32_winograd_gradient",
       {in(), out(weights), in(), out(bias)},
       training(Pass::backward_weights, winograd),
       kWinogradError},
      {"bf16_weight_gradient",
       {in(bf16), out(weights), in(bf16), out(bias)},
       training(Pass::backward_weights, direct)},
      {"f32_lrn", {in(), out(in())}, lrn(LrnRegion::across_channels), 1e-5F},
      {"f32_lrn_within", {in(), out(in())}, lrn(LrnRegion::within_channel), 1e-5F},
      {"f32_lrn_gradient", {in(), out(in()), in()}, lrn(LrnRegion::across_channels), 1e-5F},
      {"int8_max_pool", {in(u8), out(in(u8))}, pool(PoolKind::max)},
      {"f32_average_pool", {in(), out(in())}, pool(PoolKind::average)},
      {"f32_pool_gradient", {in(), out(in()), in()}, pool(PoolKind::max)},
      {"f32_reorder", {in(), out(in(u8))}, quantize},
      {"f32_softmax", {in(), out(in())}, over_channels},
      {"bf16_network",
       {in(bf16), in(bf16), out(in(bf16)), out({{batch, 16, height, 2 * width}, bf16})},
       small_attention,
       0,
       true},
      {"f32_network", {in(), weights, out({{batch, 32, height, width}})}, small_unet, 0, true},
  };
}

Pages::Pages(int64_t bytes)
    : data_(static_cast<std::byte*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
      bytes_(bytes) {
  if (data_ == MAP_FAILED) throw std::bad_alloc();
  madvise(data_, bytes, MADV_NOHUGEPAGE);
}

Pages::~Pages() { munmap(data_, bytes_); }

void Pages::make_read_only() const { mprotect(data_, bytes_, PROT_READ); }

int64_t element_bytes(Type type) { return impl::size_of(static_cast<impl::Type>(type)); }

float value_at(const void* element, Type type) {
  return impl::read_value(element, static_cast<impl::Type>(type));
}

Trial::Trial(Workload workload, const Placement& placement) : workload_(std::move(workload)) {
  for (const Argument& argument : workload_.arguments) {
    std::vector<int64_t> strides = strides_for(argument, placement);
    const int64_t size = element_bytes(argument.type);
    int64_t last = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      last += strides[axis] * std::max<int64_t>(argument.shape[axis] - 1, 0) * size;
      if (placement.reversed) strides[axis] = -strides[axis];
    }
    const Pages& pages =
        *pages_.emplace_back(std::make_unique<Pages>(last + size + placement.misalignment));
    std::byte* const first =
        pages.data() + placement.misalignment + (placement.reversed ? last : 0);
    tensors_.push_back({{first, argument.type}, argument.shape, strides});

    const uint64_t salt = tensors_.size();
    visit_elements(tensors_.back(), placement.same_rows, [&](void* element, uint64_t hash) {
      const auto value =
          argument.type == Type::u8 ? float(hash / salt % 23) : float(hash / salt % 5) - 2;
      impl::write_value(element, static_cast<impl::Type>(argument.type),
                        argument.written ? kUnwritten : value);
    });
    if (!argument.written) pages.make_read_only();
  }
}

std::vector<float> Trial::take_results() const {
  std::vector<float> results;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (!workload_.arguments[i].written) continue;
    const Type type = tensors_[i].type();
    visit_elements(tensors_[i], false, [&](void* element, uint64_t /*hash*/) {
      results.push_back(value_at(element, type));
      impl::write_value(element, static_cast<impl::Type>(type), kUnwritten);
    });
  }
  return results;
}

std::vector<float> Trial::run(const Workload::Run& layer, const Call& call) const {
  layer(tensors_, call);
  return take_results();
}

bool Trial::agree(std::span<const float> a, std::span<const float> b) const {
  return std::ranges::equal(
      a, b, [&](float x, float y) { return std::abs(x - y) <= workload_.tolerance; });
}

double host_test_effort() {
  const char* const setting = std::getenv("TILEFOLD_TEST_EFFORT");
  return setting != nullptr ? std::stod(setting) : 1;
}

}  // namespace tilefold
