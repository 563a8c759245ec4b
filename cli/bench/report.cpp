#include "cli/bench/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "api/inspect.hpp"
#include "cli/text.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {
namespace {

constexpr std::string_view kTotal = "total, weighted";

double gflops(double operations, double ms) { return operations / ms / 1e6; }

std::string label_of(const Problem& problem, bool by_name) {
  return printable(by_name ? problem.name : problem.text());
}

std::optional<double> ms_of(const std::optional<Timing>& timing) {
  return timing ? std::optional(timing->ms) : std::nullopt;
}

}  // namespace

void BenchReport::Figures::add(const Figures& row, double weight) {
  const auto plus = [&](std::optional<double> sum, std::optional<double> term) {
    return sum && term ? std::optional(*sum + weight * *term) : std::nullopt;
  };
  operations += weight * row.operations;
  ms += weight * row.ms;
  peer_ms = plus(peer_ms, row.peer_ms);
  copy_ms = plus(copy_ms, row.copy_ms);
  logged_ms = plus(logged_ms, row.logged_ms);
}

BenchReport::BenchReport(const Request& request, std::string peer)
    : request_(request),
      options_(request.options),
      peer_(std::move(peer)),
      label_width_(kTotal.size()) {
  std::set<std::string> names = {""};
  for (const Problem& problem : request.problems) {
    names_suffice_ = names_suffice_ && names.insert(problem.name).second;
    has_flops_ = has_flops_ || problem.multiplies();
    has_log_ = has_log_ || problem.logged_ms;
    has_copies_ = has_copies_ || !problem.multiplies();
  }
  for (const Problem& problem : request.problems) {
    label_width_ = std::max(label_width_, label_of(problem, names_suffice_).size());
  }
}

std::string BenchReport::header() const {
  if (options_.json) return "";
  const int threads = get_num_threads();
  std::string text = fmt::format(
      "{}, {}, {} thread{}, {}{}{}\n\n{:<{}} {:>10}", inspect::machine().cpu_name, isa(), threads,
      threads == 1 ? "" : "s", options_.in_sequence ? "layers in sequence" : "each layer alone",
      options_.zeros > 0 ? fmt::format(", {:.0f}% zeros", 100 * options_.zeros) : "",
      peer_.empty() ? "" : ", against " + peer_, "problem", label_width_, "ms");
  if (has_flops_) text += fmt::format(" {:>8}", "GFLOP/s");
  if (!peer_.empty()) {
    text +=
        fmt::format(" {:>10} {:>7}", options_.peer == Peer::f32 ? "f32 ms" : "oneDNN ms", "ratio");
  }
  if (has_log_) text += fmt::format(" {:>10} {:>7}", "logged ms", "ratio");
  if (has_copies_) text += fmt::format(" {:>10} {:>7}", "memcpy ms", "share");
  return text + "  plan\n";
}

std::string BenchReport::row(const Measurement& measurement) {
  const Problem& problem = *measurement.problem;
  const Figures figures{problem.operations, measurement.ours.ms, ms_of(measurement.peer),
                        ms_of(measurement.copy), problem.logged_ms};
  for (Figures* sum : {&total_, &direction_totals_[problem.direction.name]}) {
    sum->add(figures, static_cast<double>(problem.repeats));
  }
  if (problem.logged_ms) {
    logged_.add(figures, static_cast<double>(problem.repeats));
    logged_calls_ += problem.repeats;
  }
  if (options_.json) return json_line(measurement);
  return fmt::format("{}  {}\n", cells(label_of(problem, names_suffice_), figures),
                     measurement.ours.plan);
}

std::string BenchReport::total() const {
  if (options_.json) return "";
  std::string lines;
  if (direction_totals_.size() > 1) {
    for (const auto& [direction, figures] : direction_totals_) {
      lines += cells(fmt::format("total, {}", direction), figures) + "\n";
    }
  }
  return lines + cells(kTotal, total_) + "\n" + saving();
}

std::string BenchReport::saving() const {
  if (!has_log_) return "";
  const double taken = logged_.logged_ms.value_or(0);
  double all = taken;
  for (const auto& [reason, ms] : request_.skipped_ms) all += ms;
  const double saved = taken - logged_.ms;
  std::string text = fmt::format(
      "\nThe log's calls took {:.2f} ms. Tilefold runs {} of them, which took {:.2f} ms, in {:.2f} "
      "ms:\nit would {} {:.2f} ms, {:.0f}% of the whole.\n",
      all, logged_calls_, taken, logged_.ms, saved >= 0 ? "save" : "lose", std::abs(saved),
      all > 0 ? 100 * std::abs(saved) / all : 0);
  if (request_.logged_threads > 0 && request_.logged_threads != get_num_threads()) {
    text += fmt::format("But the log was made with {} threads, and these times with {}.\n",
                        request_.logged_threads, get_num_threads());
  }
  return text;
}

std::string BenchReport::cells(std::string_view label, const Figures& figures) const {
  const auto& [operations, ms, peer_ms, copy_ms, logged_ms] = figures;
  const std::string absent = fmt::format(" {:>10} {:>7}", "-", "-");
  std::string text = fmt::format("{:<{}} {:>10.4f}", label, label_width_, ms);
  if (has_flops_) {
    text += operations > 0 ? fmt::format(" {:>8.1f}", gflops(operations, ms))
                           : fmt::format(" {:>8}", "-");
  }
  if (!peer_.empty()) {
    text += peer_ms ? fmt::format(" {:>10.4f} {:>6.2f}x", *peer_ms, *peer_ms / ms) : absent;
  }
  if (has_log_) {
    text += logged_ms ? fmt::format(" {:>10.4f} {:>6.2f}x", *logged_ms, *logged_ms / ms) : absent;
  }
  if (has_copies_) {
    text += copy_ms ? fmt::format(" {:>10.4f} {:>6.0f}%", *copy_ms, 100 * *copy_ms / ms) : absent;
  }
  return text;
}

std::string BenchReport::json_line(const Measurement& measurement) const {
  const Problem& problem = *measurement.problem;
  const Timing& ours = measurement.ours;
  nlohmann::ordered_json line = {
      {"problem", problem.text()},
      {"name", problem.name},
      {"direction", problem.direction.name},
      {"repeats", problem.repeats},
      {"ms", ours.ms},
      {"min_ms", ours.min_ms},
      {"runs", ours.runs},
      {"gflops", gflops(problem.operations, ours.ms)},
      {"plan", ours.plan},
      {"isa", isa()},
      {"threads", get_num_threads()},
      {"in_sequence", options_.in_sequence},
  };
  if (!problem.multiplies()) line.erase("gflops");
  if (const std::optional<Footprint>& footprint = measurement.footprint) {
    line["multiplications"] = footprint->multiplications;
    line["bytes"] = footprint->bytes;
    line["packed_bytes"] = footprint->packed_bytes;
    line["scratch_bytes"] = footprint->scratch_bytes;
  }
  if (problem.logged_ms) line["logged_ms"] = *problem.logged_ms;
  if (const std::optional<Timing>& copy = measurement.copy) {
    line["copy_ms"] = copy->ms;
    line["copy_share"] = copy->ms / ours.ms;
  }
  if (const std::optional<Timing>& peer = measurement.peer) {
    line["peer"] = peer_;
    line["peer_ms"] = peer->ms;
    line["peer_min_ms"] = peer->min_ms;
    line["peer_plan"] = peer->plan;
    line["ratio"] = peer->ms / ours.ms;
  }
  // A name may hold any bytes. In ASCII, JSON escapes all that the console would.
  return line.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace tilefold::cli
