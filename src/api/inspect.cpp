#include "api/inspect.hpp"

#include "base/cpu.hpp"
#include "base/os.hpp"

namespace tilefold::inspect {

Machine machine() {
  const impl::Cpu& cpu = impl::host_cpu();
  return {.cpu_name = impl::os::cpu_name(),
          .isa = impl::isa_name(cpu.target.isa),
          .best_isa = impl::isa_name(impl::best_isa()),
          .interpreted = cpu.target.isa == impl::Isa::interpreter,
          .lanes = cpu.target.lanes,
          .l1_bytes = static_cast<size_t>(cpu.tuning.l1_bytes),
          .l2_bytes = static_cast<size_t>(cpu.tuning.l2_bytes),
          .l3_bytes = static_cast<size_t>(cpu.tuning.l3_bytes)};
}

}  // namespace tilefold::inspect
