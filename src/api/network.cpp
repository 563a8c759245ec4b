// This file defines the C functions that make a network and call it.
#include "api/network.hpp"

#include "api/calls.hpp"
#include "base/thread_pool.hpp"

namespace tilefold::impl::api {
namespace {

static_assert(TILEFOLD_MAX_NODES == network::kMostNodes &&
              TILEFOLD_MAX_INPUTS == network::kMostEnds &&
              TILEFOLD_MAX_OUTPUTS == network::kMostEnds);

// A call's inputs or outputs, checked one by one. It allocates nothing.
class TensorList {
 public:
  TensorList(const tilefold_tensor* given, size_t count, const char* kind, Data data)
      : count_(count) {
    if (count > network::kMostEnds) {
      refuse("the call has ", count, " ", kind, "s, but the limit is ", network::kMostEnds);
    }
    for (size_t i = 0; i < count; ++i) {
      try {
        std::construct_at(first() + i, to_tensor(given + i, "the tensor", data));
      } catch (const InvalidArgument& error) {
        refuse(kind, " ", i, ": ", error.what());
      }
    }
  }

  std::span<const Tensor> tensors() { return {first(), count_}; }

 private:
  Tensor* first() { return reinterpret_cast<Tensor*>(room_.data()); }

  size_t count_;
  alignas(Tensor) std::array<std::byte, network::kMostEnds * sizeof(Tensor)> room_;
};

struct NetworkArguments {
  const tilefold_network* network;
  const tilefold_tensor* inputs;
  size_t input_count;
  const tilefold_tensor* outputs;
  size_t output_count;
  const tilefold_call* call;
};

// Is a C function's whole body, which calls use(network, call) with the checked arguments.
template <class Use>
tilefold_status with_network_call(const NetworkArguments& given, Data data, const Use& use) {
  return guarded("network", [&] {
    const network::Network& network = required(given.network, "the network");
    TensorList inputs(given.inputs, given.input_count, "input", data);
    TensorList outputs(given.outputs, given.output_count, "output", data);
    const tilefold_call call = call_or_default(given.call);
    require_no_operands(call.operand_count);
    to_quantizations(call, Data::unused).require_none();
    use(network, network::NetworkCall{inputs.tensors(), outputs.tensors(), to_resources(call)});
  });
}

}  // namespace
}  // namespace tilefold::impl::api

using namespace tilefold::impl;

tilefold_status tilefold_network_create(tilefold_network** network) {
  return api::guarded("network", [&] {
    tilefold_network*& result = api::required(network, "the place for the network");
    result = new tilefold_network(host_cpu());
  });
}

void tilefold_network_destroy(tilefold_network* network) { delete network; }

tilefold_status tilefold_network_output_shapes(const tilefold_network* network,
                                               const tilefold_tensor* inputs, size_t input_count,
                                               tilefold_tensor* outputs, size_t output_count) {
  return api::guarded("network", [&] {
    api::TensorList given(inputs, input_count, "input", api::Data::unused);
    const std::vector found =
        api::required(network, "the network").outputs_for(given.tensors(), output_count);
    std::ranges::transform(found, &api::required(outputs, "outputs"), [](const Tensor& output) {
      return tilefold_tensor_init(nullptr, static_cast<int32_t>(output.type), output.shape.rank,
                                  output.shape.extents.data(), TILEFOLD_CHANNELS_FIRST);
    });
  });
}

tilefold_status tilefold_network_run(const tilefold_network* network, const tilefold_tensor* inputs,
                                     size_t input_count, const tilefold_tensor* outputs,
                                     size_t output_count, const tilefold_call* call) {
  return api::with_network_call({network, inputs, input_count, outputs, output_count, call},
                                api::Data::needed,
                                [](const auto& checked, const auto& its) { checked.run(its); });
}

tilefold_status tilefold_network_prepare(const tilefold_network* network,
                                         const tilefold_tensor* inputs, size_t input_count,
                                         const tilefold_tensor* outputs, size_t output_count,
                                         const tilefold_call* call) {
  return api::with_network_call({network, inputs, input_count, outputs, output_count, call},
                                api::Data::unused, [&](const auto& checked, const auto& its) {
                                  checked.prepare(its);
                                  if (call == nullptr || call->executor == nullptr) {
                                    start_default_workers(its.resources.executor.workers);
                                  }
                                });
}

tilefold_status tilefold_network_scratch_bytes(const tilefold_network* network,
                                               const tilefold_tensor* inputs, size_t input_count,
                                               const tilefold_tensor* outputs, size_t output_count,
                                               const tilefold_call* call, size_t* bytes) {
  return api::with_network_call({network, inputs, input_count, outputs, output_count, call},
                                api::Data::unused, [&](const auto& checked, const auto& its) {
                                  size_t& result = api::required(bytes, "bytes");
                                  result = checked.scratch_bytes(its);
                                });
}

tilefold_status tilefold_network_steps(const tilefold_network* network,
                                       const tilefold_tensor* inputs, size_t input_count,
                                       const tilefold_tensor* outputs, size_t output_count,
                                       const tilefold_call* call, int32_t is_timed,
                                       void (*visit)(void* context, const tilefold_step* step),
                                       void* context) {
  const auto list = [&](const auto& checked, const auto& its) {
    if (visit == nullptr) refuse("visit is NULL, but it is required");
    for (const network::StepReport& step : checked.steps(its, api::to_flag(is_timed, "is_timed"))) {
      const tilefold_step view{sizeof(tilefold_step), step.label.c_str(), step.operations.c_str(),
                               step.plan.c_str(),     step.nodes.data(),  step.nodes.size(),
                               step.seconds};
      visit(context, &view);
    }
  };
  return api::with_network_call({network, inputs, input_count, outputs, output_count, call},
                                is_timed == 1 ? api::Data::needed : api::Data::unused, list);
}
