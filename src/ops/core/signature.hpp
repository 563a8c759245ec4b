// A signature holds, as bytes, everything but the call that an operation's plans depend on.
// Operations with equal signatures share their plans.
#pragma once

#include <array>
#include <bit>
#include <ranges>
#include <string>
#include <type_traits>

#include "base/cpu.hpp"
#include "base/tensor.hpp"

namespace tilefold::impl {

class Signature {
 public:
  template <class... Parts>
  explicit Signature(const Parts&... parts) {
    add(parts...);
  }

  // Appends scalars, ranges, optionals and structs. A struct needs an overload of `sign`, which
  // takes it apart with a structured binding, so that a forgotten field fails to compile.
  template <class... Parts>
  void add(const Parts&... parts) {
    (add_one(parts), ...);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  template <class Part>
  void add_one(const Part& part) {
    if constexpr (std::is_scalar_v<Part>) {
      bytes_.append(reinterpret_cast<const char*>(&part), sizeof(Part));
    } else if constexpr (std::ranges::range<Part>) {
      add(std::size(part));
      for (const auto& element : part) add(element);
    } else if constexpr (requires { part.has_value(); }) {
      add(part.has_value());
      if (part) add(*part);
    } else {
      sign(*this, part);
    }
  }

  std::string bytes_;
};

inline void sign(Signature& signature, const Shape& shape) {
  const auto& [rank, extents] = shape;
  signature.add(rank, extents);
}

inline void sign(Signature& signature, const Target& target) {
  const auto& [isa, lanes, registers, estimate_bits, u8s8, bf16, matrices, permission, s8s8,
               short_u8s8, to_odd, by_lanes, reserved] = target;
  signature.add(isa, lanes, registers, estimate_bits, u8s8, bf16, matrices, permission, s8s8,
                short_u8s8, to_odd, by_lanes, reserved);
}

inline void sign(Signature& signature, const Tuning& tuning) {
  const auto& [l1, l2, l3, vector_cycles, issue_rate, load_cycles, avoids_bf16, avoids_rereading,
               stores_stall_fmas, prefetches, streams, follows_weights, costs] = tuning;
  signature.add(l1, l2, l3, vector_cycles, issue_rate, load_cycles, avoids_bf16, avoids_rereading,
                stores_stall_fmas, prefetches, streams, follows_weights,
                std::bit_cast<std::array<double, sizeof costs / sizeof(double)>>(costs));
}

inline void sign(Signature& signature, const Cpu& cpu) {
  const auto& [target, tuning] = cpu;
  signature.add(target, tuning);
}

}  // namespace tilefold::impl
