// What bench prints: a table, or JSON lines.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "cli/problem.hpp"

namespace tilefold::cli {

struct Timing {
  std::string plan;
  double ms = 0;  // The median.
  double min_ms = 0;
  size_t runs = 0;
};

struct Measurement {
  const Problem* problem = nullptr;
  Timing ours;
  std::optional<Timing> peer;
};

class BenchReport {
 public:
  /// `peer` is its name, or empty.
  BenchReport(const Request& request, std::string peer);

  std::string header() const;
  /// Also counts the measurement towards the total.
  std::string row(const Measurement& measurement);
  std::string total() const;

 private:
  std::string json_line(const Measurement& measurement) const;
  std::string figures(const std::string& label, double operations, double ms,
                      std::optional<double> peer_ms) const;

  Options options_;
  std::string peer_;
  bool names_suffice_ = true;
  size_t label_width_ = 0;
  double operations_ = 0;
  double ms_ = 0;
  std::optional<double> peer_ms_ = 0;  // Empty once the peer has missed a problem.
};

}  // namespace tilefold::cli
