#include "cli/bench/timing.hpp"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

namespace tilefold::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kRounds = 5;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

int running_threads() {
  int running = 0;
  std::error_code ignored;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    std::string status;
    std::getline(std::ifstream(thread.path() / "stat"), status);
    if (status.find(") R ") != std::string::npos) ++running;
  }
  return running;
}

// Waits until the last side's threads sleep. An idle pool spins first, OpenMP's for many
// milliseconds, and would take cores from the next side. Waiting lets each pool keep its own wait
// policy.
void wait_for_idle_pools() {
  const Clock::time_point start = Clock::now();
  while (running_threads() > 1 && ms_since(start) < 500) std::this_thread::yield();
}

void take_turn(const Side& side, const Buffers& buffers, Budget turn,
               std::vector<Samples>& samples) {
  std::byte* const input = buffers.input.data();
  std::byte* const output = buffers.output.data();
  const Clock::time_point start = Clock::now();
  do {
    for (const Step& step : side) step.run(input, output);
  } while (turn.passes == 0 && ms_since(start) < turn.ms / 10);

  int64_t passes = 0;
  do {
    for (size_t i = 0; i < side.size(); ++i) {
      const Clock::time_point before = Clock::now();
      side[i].run(input, output);
      samples[i].push_back(ms_since(before));
    }
  } while (turn.passes > 0 ? ++passes < turn.passes : ms_since(start) < turn.ms);
}

}  // namespace

Buffers buffers_for(const std::vector<Side>& sides) {
  size_t input_bytes = 0;
  size_t output_bytes = 0;
  double zeros = 0;
  for (const Side& side : sides) {
    for (const Step& step : side) {
      input_bytes = std::max(input_bytes, step.input_bytes);
      output_bytes = std::max(output_bytes, step.output_bytes);
      zeros = std::max(zeros, step.zeros);
    }
  }
  Buffers buffers{Array(row_of(input_bytes, TILEFOLD_U8), Memory::aligned),
                  Array(row_of(output_bytes, TILEFOLD_U8), Memory::aligned)};
  Random random(1);
  // Every second byte is set so that the input is ordinary numbers in any real type: under 2 in
  // size, and never denormal.
  const std::span<std::byte> bytes = buffers.input.bytes();
  for (size_t i = 0; i < bytes.size(); ++i) {
    const uint32_t bits = random.next() >> 24;
    bytes[i] = static_cast<std::byte>(i % 2 == 0 ? bits : (bits & 0x83) | 0x3C);
  }
  for (size_t i = 0; i + 4 <= bytes.size() && zeros > 0; i += 4) {
    if (random.next() * 0x1p-32 < zeros) std::ranges::fill(bytes.subspan(i, 4), std::byte{});
  }
  return buffers;
}

std::vector<std::vector<Samples>> time_sides(const std::vector<Side>& sides, Budget budget,
                                             const std::function<void(size_t, size_t)>& on_round) {
  const Buffers buffers = buffers_for(sides);
  std::vector<std::vector<Samples>> samples;
  samples.reserve(sides.size());
  for (const Side& side : sides) samples.emplace_back(side.size());

  const bool rivals = std::ranges::count_if(sides, std::not_fn(&Side::empty)) > 1;
  const int64_t rounds = budget.passes > 0 ? std::min(budget.passes, kRounds) : kRounds;
  for (int64_t round = 0; round < rounds; ++round) {
    on_round(static_cast<size_t>(round), static_cast<size_t>(rounds));
    const Budget turn{budget.ms / kRounds, (budget.passes + round) / rounds};
    for (size_t side = 0; side < sides.size(); ++side) {
      if (sides[side].empty()) continue;
      if (rivals) wait_for_idle_pools();
      take_turn(sides[side], buffers, turn, samples[side]);
    }
  }
  return samples;
}

double median(Samples samples) {
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

}  // namespace tilefold::cli
