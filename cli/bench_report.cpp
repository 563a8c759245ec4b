#include "cli/bench_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "api/inspect.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {
namespace {

constexpr std::string_view kTotal = "total, weighted";

double gflops(double operations, double ms) { return operations / ms / 1e6; }

std::string label_of(const Problem& problem, bool by_name) {
  return by_name ? problem.name : problem.text();
}

}  // namespace

BenchReport::BenchReport(const Request& request, std::string peer)
    : options_(request.options), peer_(std::move(peer)), label_width_(kTotal.size()) {
  std::set<std::string> names = {""};
  for (const Problem& problem : request.problems) {
    names_suffice_ = names_suffice_ && names.insert(problem.name).second;
  }
  for (const Problem& problem : request.problems) {
    label_width_ = std::max(label_width_, label_of(problem, names_suffice_).size());
  }
}

std::string BenchReport::header() const {
  if (options_.json) return "";
  const int threads = get_num_threads();
  std::string text = fmt::format(
      "{}, {}, {} thread{}, {}{}\n\n{:<{}} {:>10} {:>8}", inspect::machine().cpu_name, isa(),
      threads, threads == 1 ? "" : "s",
      options_.in_sequence ? "layers in sequence" : "each layer alone",
      peer_.empty() ? "" : ", against " + peer_, "problem", label_width_, "ms", "GFLOP/s");
  if (!peer_.empty()) text += fmt::format(" {:>10} {:>7}", "oneDNN ms", "ratio");
  return text + "  plan\n";
}

std::string BenchReport::row(const Measurement& measurement) {
  const Problem& problem = *measurement.problem;
  const auto weight = static_cast<double>(problem.repeats);
  std::optional<double> peer_ms;
  if (measurement.peer) peer_ms = measurement.peer->ms;
  operations_ += weight * problem.operations();
  ms_ += weight * measurement.ours.ms;
  peer_ms_ = peer_ms_ && peer_ms ? std::optional(*peer_ms_ + weight * *peer_ms) : std::nullopt;

  if (options_.json) return json_line(measurement);
  return fmt::format("{}  {}\n",
                     figures(label_of(problem, names_suffice_), problem.operations(),
                             measurement.ours.ms, peer_ms),
                     measurement.ours.plan);
}

std::string BenchReport::total() const {
  return options_.json ? "" : figures(std::string(kTotal), operations_, ms_, peer_ms_) + "\n";
}

std::string BenchReport::figures(const std::string& label, double operations, double ms,
                                 std::optional<double> peer_ms) const {
  std::string text =
      fmt::format("{:<{}} {:>10.4f} {:>8.1f}", label, label_width_, ms, gflops(operations, ms));
  if (peer_.empty()) return text;
  return text + (peer_ms ? fmt::format(" {:>10.4f} {:>6.2f}x", *peer_ms, *peer_ms / ms)
                         : fmt::format(" {:>10} {:>7}", "-", "-"));
}

std::string BenchReport::json_line(const Measurement& measurement) const {
  const Problem& problem = *measurement.problem;
  const Timing& ours = measurement.ours;
  nlohmann::ordered_json line = {
      {"problem", problem.text()},
      {"name", problem.name},
      {"repeats", problem.repeats},
      {"ms", ours.ms},
      {"min_ms", ours.min_ms},
      {"runs", ours.runs},
      {"gflops", gflops(problem.operations(), ours.ms)},
      {"plan", ours.plan},
      {"isa", isa()},
      {"threads", get_num_threads()},
      {"in_sequence", options_.in_sequence},
  };
  if (const std::optional<Timing>& peer = measurement.peer) {
    line["peer"] = peer_;
    line["peer_ms"] = peer->ms;
    line["peer_min_ms"] = peer->min_ms;
    line["peer_plan"] = peer->plan;
    line["ratio"] = peer->ms / ours.ms;
  }
  // A name may hold any bytes.
  return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace tilefold::cli
