#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilefold::impl {

// In rising order: a CPU that has one has all before it.
enum class Isa { interpreter, avx2, avx512 };

const char* isa_name(Isa isa);
Isa parse_isa(std::string_view name);

// What kernels are generated for.
struct Target {
  Isa isa = Isa::interpreter;
  int lanes = 8;
  int registers = 16;

  static Target native(Isa isa) { return isa == Isa::avx512 ? Target{isa, 16, 32} : Target{isa}; }

  // The same kernels, run by the interpreter.
  Target interpreted() const { return {Isa::interpreter, lanes, registers}; }
};

// All that planning knows of a machine. Plain data, so that tests can plan for any.
struct Cpu {
  Target target;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 8 << 20;

  // What one core can stream, in bytes a cycle.
  double l3_bandwidth = 7;
  double memory_bandwidth = 4.7;
};

Isa best_isa();
std::string cpu_name();

// This machine, capped by TILEFOLD_ISA, which is read once.
const Cpu& host_cpu();

}  // namespace tilefold::impl
