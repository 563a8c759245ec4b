// What bench prints: a table, or JSON lines.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cli/arguments.hpp"
#include "cli/ops/core/problem.hpp"

namespace tilefold::cli {

struct Timing {
  std::string plan;
  double ms = 0;  // The median.
  double min_ms = 0;
  size_t runs = 0;
};

/// The work and the memory of a convolution's plan.
struct Footprint {
  double multiplications = 0;
  size_t bytes = 0;  // The input, the output, and the weights as the plan reads them.
  size_t packed_bytes = 0;
  size_t scratch_bytes = 0;
};

struct Measurement {
  const Problem* problem = nullptr;
  Timing ours;
  std::optional<Timing> peer{};
  std::optional<Timing> copy{};  // A memcpy of as many bytes as the problem reads and writes.
  std::optional<Footprint> footprint{};
};

class BenchReport {
 public:
  /// `peer` is the peer's name, or empty if there is none.
  BenchReport(const Request& request, std::string peer);

  std::string header() const;
  /// The text of one row. This also counts the measurement towards the total.
  std::string row(const Measurement& measurement);
  /// A line for each direction if there are several, one for all, and what a log would gain.
  std::string total() const;

 private:
  // The figures of a row or of a sum of rows. A sum lacks a figure if any of its rows does.
  struct Figures {
    double operations = 0;
    double ms = 0;
    std::optional<double> peer_ms = 0;
    std::optional<double> copy_ms = 0;
    std::optional<double> logged_ms = 0;

    void add(const Figures& row, double weight);
  };

  std::string json_line(const Measurement& measurement) const;
  std::string saving() const;
  std::string cells(std::string_view label, const Figures& figures) const;

  const Request& request_;
  Options options_;
  std::string peer_;
  bool names_suffice_ = true;
  bool has_flops_ = false;
  bool has_copies_ = false;
  bool has_log_ = false;
  size_t label_width_ = 0;
  Figures total_;
  Figures logged_;  // The total of the problems that come from logs.
  int64_t logged_calls_ = 0;
  std::map<std::string_view, Figures> direction_totals_;
};

}  // namespace tilefold::cli
