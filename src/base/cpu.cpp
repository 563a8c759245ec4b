#include "base/cpu.hpp"

#include "base/architecture.hpp"
#include "base/fork_safe_locks.hpp"
#include "base/matrix_permission.hpp"
#include "base/os.hpp"

namespace tilefold::impl {
namespace {

#if defined(TILEFOLD_ARM)
constexpr Isa kLatestIsa = Isa::neon_bf16;
#else
constexpr Isa kLatestIsa = Isa::amx;
#endif

Cpu detect_cpu() {
  const std::string cap = os::environment_variable("TILEFOLD_ISA");
  Cpu cpu{Target::native(cap.empty() ? best_isa() : best_isa(parse_isa(cap)))};
  const auto [l1, l2, l3] = os::cache_sizes();
  if (l1 > 0) cpu.tuning.l1_bytes = l1;
  if (l2 > 0) cpu.tuning.l2_bytes = l2;
  if (l3 > 0) cpu.tuning.l3_bytes = l3;
  fit_to_this_cpu(cpu.tuning, cpu.target);
  return cpu;
}

}  // namespace

#if !defined(TILEFOLD_X86) && !defined(TILEFOLD_ARM)
bool can_run(Isa isa) { return isa == Isa::interpreter; }
void fit_to_this_cpu(Tuning& /*tuning*/, const Target& /*target*/) {}
#endif

Isa best_isa() { return best_isa(kLatestIsa); }

Isa best_isa(Isa cap) {
  Isa isa = kLatestIsa;
  while (isa != cap && isa != Isa::interpreter) isa = fallback_of(isa);
  if (isa != cap) isa = kLatestIsa;
  while (!can_run(isa)) isa = fallback_of(isa);
  return isa;
}

const Cpu& host_cpu() {
  const Cpu& cpu = made_once([] { return detect_cpu(); });
  if (!cpu.target.has_matrices || !were_matrices_refused()) return cpu;
  return made_once([&] { return without_matrices(cpu); });
}

}  // namespace tilefold::impl
