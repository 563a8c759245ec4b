// Simulates a plan's schedule on many cores, from the times that its tasks take on one.
//
// In each stage, the library's own Team hands the tasks to workers whose clocks are simulated. Then
// one core runs each worker's tasks in turn, as that worker would, so that a worker stages and
// packs for itself. The times of that pass decide who gets which task in the next. All workers use
// one scratch, which thus stays in the cache, as each one's own would.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <vector>

#include "bench/contenders.hpp"

namespace tilefold::impl::conv {

// What it costs the library's pool to share a stage out, in milliseconds. Two real threads show it.
struct HandOver {
  static HandOver measure();
  double of_stage(int64_t workers) const;

  double round_trip = 0;  // To run a stage of two empty tasks.
  double line = 0;        // To take one more cache line from another core.
};

class Simulation final : public Recorder {
 public:
  const HandOver& hand_over() const { return hand_over_; }

  // Plans must be made for one of these.
  Executor executor(int workers) { return {.workers = workers, .recorder = this}; }

  // Gives each plan's milliseconds. The plans take turns for this many passes.
  std::vector<double> times(const cli::Problem& problem, const std::vector<Contender>& plans,
                            int64_t passes);

  void run(int workers, int64_t count, Job job, void* argument) override;
  bool take(int64_t& task) override;

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();
  static constexpr int64_t kNoTask = -1;

  using TaskList = std::vector<int64_t>;

  // The tasks between two barriers. All times are the shortest that have been seen.
  struct Stage {
    double time_of(int64_t task, int64_t previous) const;
    void deal(int workers);
    void learn();  // Takes the times from the stamps.
    double span(const HandOver& hand_over) const;

    double serial_ms = kNever;  // The caller works alone for so long before it.

    // A task's time depends on its worker's previous one, which may have left it its input.
    std::vector<std::map<int64_t, double>> ms_by_task_and_previous;
    std::vector<TaskList> by_worker;
    std::vector<std::vector<double>> stamps;  // When each worker's tasks began, and the last ended.
  };

  struct Record {
    std::vector<Stage> stages;
    double last_serial_ms = kNever;
  };

  double run_pass(const cli::Step& step, const cli::Buffers& buffers, Record& record);

  HandOver hand_over_ = HandOver::measure();

  // The state of the pass that is running.
  Record* record_ = nullptr;
  size_t stage_ = 0;
  double serial_since_ = 0;
  const TaskList* tasks_ = nullptr;
  std::vector<double> taken_at_;
};

}  // namespace tilefold::impl::conv
