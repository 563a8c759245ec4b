#include "api/inspect.hpp"

#include "api/arguments.hpp"
#include "ops/conv/planning/explain.hpp"

namespace tilefold::inspect {

Machine machine() {
  const impl::Cpu& cpu = impl::host_cpu();
  return {.cpu_name = impl::cpu_name(),
          .isa = impl::isa_name(cpu.target.isa),
          .best_isa = impl::isa_name(impl::best_isa()),
          .interpreted = cpu.target.isa == impl::Isa::interpreter,
          .lanes = cpu.target.lanes,
          .l1_bytes = static_cast<size_t>(cpu.l1_bytes),
          .l2_bytes = static_cast<size_t>(cpu.l2_bytes),
          .l3_bytes = static_cast<size_t>(cpu.l3_bytes)};
}

Explanation explain(const tilefold_conv* conv, const tilefold_tensor* input,
                    const tilefold_tensor* output, const tilefold_call* call) {
  const impl::api::CallArguments arguments(input, output, call, impl::api::Data::unused);
  return impl::conv::explain(impl::api::required(conv, "the layer"), arguments.call());
}

Explanation explain(const tilefold_training_conv* conv, int32_t pass, const tilefold_tensor* input,
                    const tilefold_tensor* weights, const tilefold_tensor* bias,
                    const tilefold_tensor* output, const tilefold_call* call) {
  return impl::conv::explain(impl::api::required(conv, "the layer"),
                             impl::api::to_training_call(pass, input, weights, bias, output, call,
                                                         impl::api::Data::unused));
}

}  // namespace tilefold::inspect
