#include "bench/simulation.hpp"

#include <algorithm>
#include <queue>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/thread_pool.hpp"

namespace tilefold::impl::conv {
namespace {

double now_ms() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::milli>(time).count();
}

}  // namespace

HandOver HandOver::measure() {
  if (os::usable_cpus() < 2) refuse("a simulation needs two cores, to time a hand-over");
  std::array<Team::Share, 2> shares{};
  const Team team(default_executor(), 2, shares.data(), Denormals::flushed);
  // The workers write to some lines in turn, so that neither can do the other's job.
  constexpr int kLines = 64;
  struct alignas(kLineBytes) Line {
    std::atomic<int> strokes = 0;
  };
  const auto rally = [&](int lines) {
    cli::Samples samples(1001);
    for (double& ms : samples) {
      std::array<Line, kLines + 1> court{};
      ms = milliseconds([&] {
        team.run(2, [&](int worker, Team::Tasks tasks) {
          while (court[0].strokes != 1 - worker) continue;
          for (int i = lines; i >= 0; --i)
            court[i].strokes.store(2 - worker, std::memory_order_release);
          for (int64_t task = 0; tasks.take(task);) continue;
        });
      });
    }
    return cli::median(samples);
  };
  const double long_rally = rally(kLines);
  const double round_trip = rally(0);
  return {round_trip, std::max(long_rally - round_trip, 0.0) / (2 * kLines)};
}

// The caller writes each worker's share, and reads that it has finished.
double HandOver::of_stage(int64_t workers) const {
  return workers > 1 ? round_trip + 2 * line * double(workers - 2) : 0;
}

// Where the two tasks have not yet run one after the other, any other time must do.
double Simulation::Stage::time_of(int64_t task, int64_t previous) const {
  const std::map<int64_t, double>& known = ms_by_task_and_previous[task];
  if (known.empty()) return 1;
  return known.contains(previous) ? known.at(previous) : known.begin()->second;
}

double Simulation::Stage::span(const HandOver& hand_over) const {
  double last = 0;
  for (const TaskList& tasks : by_worker) {
    double end = 0;
    int64_t previous = kNoTask;
    for (const int64_t task : tasks) end += time_of(task, std::exchange(previous, task));
    last = std::max(last, end);
  }
  return serial_ms + last + hand_over.of_stage(std::ssize(by_worker));
}

// The worker whose clock is earliest takes the next task.
void Simulation::Stage::deal(int workers) {
  const Executor in_turn{[](void* /*context*/, int32_t count, Job job, void* argument) {
    for (int32_t index = 0; index < count; ++index) job(argument, index);
  }};
  std::vector<Team::Share> shares(workers);
  const Team team(in_turn, workers, shares.data(), Denormals::flushed);
  std::vector<Team::Tasks> sources;
  team.run(std::ssize(ms_by_task_and_previous),
           [&](int /*worker*/, Team::Tasks tasks) { sources.push_back(tasks); });

  using Clock = std::pair<double, int>;
  std::priority_queue<Clock, std::vector<Clock>, std::greater<>> clocks;
  for (int worker = 0; worker < workers; ++worker) {
    clocks.emplace(0, worker);
  }
  by_worker.assign(workers, {});
  while (!clocks.empty()) {
    const auto [time, worker] = clocks.top();
    clocks.pop();
    int64_t task = 0;
    if (!sources[worker].take(task)) continue;
    TaskList& own = by_worker[worker];
    clocks.emplace(time + time_of(task, own.empty() ? kNoTask : own.back()), worker);
    own.push_back(task);
  }
}

bool Simulation::take(int64_t& task) {
  const size_t index = taken_at_.size();
  taken_at_.push_back(now_ms());
  if (index >= tasks_->size()) return false;
  task = (*tasks_)[index];
  return true;
}

// It keeps the books only after the tasks have run, so as to leave them the caches.
void Simulation::run(int workers, int64_t count, Job job, void* argument) {
  const double serial_ms = now_ms() - serial_since_;
  if (stage_ == record_->stages.size()) record_->stages.emplace_back();
  Stage& stage = record_->stages[stage_++];
  stage.serial_ms = std::min(stage.serial_ms, serial_ms);
  if (std::ssize(stage.ms_by_task_and_previous) != count || stage.by_worker.empty()) {
    stage.ms_by_task_and_previous.assign(count, {});
    stage.deal(workers);
  }
  for (const TaskList& tasks : stage.by_worker) {
    tasks_ = &tasks;
    taken_at_.clear();
    taken_at_.reserve(tasks.size() + 1);
    const double start = now_ms();
    job(argument, 0);
    taken_at_.back() = now_ms();
    taken_at_.front() = start;
    stage.stamps.push_back(taken_at_);
  }
  serial_since_ = now_ms();
}

double Simulation::run_pass(const cli::Step& step, const cli::Buffers& buffers, Record& record) {
  for (Stage& stage : record.stages) stage.deal(static_cast<int>(stage.by_worker.size()));
  record_ = &record;
  stage_ = 0;
  serial_since_ = now_ms();
  step.run(buffers.input.data(), buffers.output.data());
  record.last_serial_ms = std::min(record.last_serial_ms, now_ms() - serial_since_);
  double ms = record.last_serial_ms;
  for (Stage& stage : record.stages) {
    stage.learn();
    ms += stage.span(hand_over_);
  }
  return ms;
}

void Simulation::Stage::learn() {
  for (size_t worker = 0; worker < stamps.size(); ++worker) {
    const TaskList& tasks = by_worker[worker];
    for (size_t i = 0; i < tasks.size(); ++i) {
      std::map<int64_t, double>& known = ms_by_task_and_previous[tasks[i]];
      double& best = known.try_emplace(i == 0 ? kNoTask : tasks[i - 1], kNever).first->second;
      best = std::min(best, stamps[worker][i + 1] - stamps[worker][i]);
    }
  }
  stamps.clear();
}

std::vector<double> Simulation::times(const cli::Problem& problem,
                                      const std::vector<Contender>& plans, int64_t passes) {
  std::vector<double> best(plans.size(), kNever);
  std::vector<Record> records(plans.size());
  const cli::Side steps = steps_of(problem, plans);
  const cli::Buffers buffers = cli::buffers_for({steps});
  for (int64_t pass = 0; pass < passes; ++pass) {
    for (size_t i = 0; i < plans.size(); ++i) {
      run_pass(steps[i], buffers, records[i]);  // It warms the caches, and has the tasks timed.
      best[i] = std::min(best[i], run_pass(steps[i], buffers, records[i]));
    }
  }
  return best;
}

}  // namespace tilefold::impl::conv
