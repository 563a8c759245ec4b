#include "cli/benchdnn/log_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "cli/bench/timing.hpp"
#include "cli/benchdnn/logged_call.hpp"
#include "cli/text.hpp"
#include "cli/text_file.hpp"

namespace tilefold::cli {
namespace {

using Words = std::vector<std::string>;

bool is_whole_number(const std::string& field) {
  return !field.empty() && leading_digits(field) == field.size();
}

// Whether the field starts as the digits after a decimal comma do, and not as a shape.
bool starts_as_fraction(const std::string& field) {
  const size_t digits = leading_digits(field);
  return digits > 0 && (digits == field.size() || field[digits] != 'x');
}

// Makes one number of that field and the next.
void rejoin_fraction(Words& fields, size_t index) {
  fields[index] += "." + fields[index + 1];
  fields.erase(fields.begin() + static_cast<ptrdiff_t>(index) + 1);
}

bool ends_in_split_number(const Words& fields) {
  return fields.size() > 2 && is_whole_number(fields.end()[-2]) &&
         starts_as_fraction(fields.back());
}

// Names a line's fields. A program's locale may give its numbers decimal commas, which split their
// fields, so those are joined again. They stand in the attributes, after which no field starts with
// a digit, in LRN's beta, and in the time.
Columns columns_of(const Words& names, const Words& parts) {
  Words fields;
  for (const std::string& part : parts) {
    const bool in_attributes = !fields.empty() && fields.size() <= names.size() &&
                               names[fields.size() - 1] == "attributes";
    if (in_attributes && !fields.back().empty() && starts_as_fraction(part)) {
      fields.back() += "." + part;
    } else {
      fields.push_back(part);
    }
  }
  Columns columns;
  const auto name_them = [&] {
    for (size_t i = 0; i < names.size() && i < fields.size(); ++i) columns[names[i]] = fields[i];
  };
  name_them();
  // A plain GEMM's line may lack the auxiliary field, so that its shapes come in that place.
  if (columns["primitive"] == "gemm_api" && leading_digits(columns["auxiliary"]) > 0) {
    fields.emplace(fields.begin() + (std::ranges::find(names, "auxiliary") - names.begin()));
  }
  if (fields.size() < names.size()) throw UsageError("it is cut short");

  if (fields.size() > names.size() && columns["primitive"] == "lrn" && names.size() > 1) {
    const size_t problem = names.size() - 2;
    const std::string beta = fields[problem].substr(fields[problem].rfind('a') + 1);
    if (is_whole_number(beta) && (beta == "0" || fields.size() > names.size() + 1)) {
      rejoin_fraction(fields, problem);
    } else if (is_whole_number(beta) && !fields[problem + 1].ends_with('0') &&
               !fields.back().starts_with('0')) {
      throw UsageError("its decimal comma may be beta's or the time's; log with LC_NUMERIC=C");
    }
  }
  if (fields.size() > names.size() && ends_in_split_number(fields)) {
    rejoin_fraction(fields, fields.size() - 2);
  }
  name_them();
  // Other primitives have numbers in more places, but only their time is wanted.
  if (fields.size() > names.size() && is_replayed(columns["primitive"])) {
    throw UsageError(fmt::format("it has {} fields from exec on, but the header names {}",
                                 fields.size(), names.size()));
  }
  if (names.back() == "exec_time") columns["exec_time"] = fields.back();
  return columns;
}

double parse_time(const std::string& text) {
  const Words words = words_in(text);
  const std::string number = words.empty() ? "" : join(split(words[0], ','), ".");
  const float ms = parse_float(number);
  if (ms < 0 || std::isinf(ms)) throw UsageError(fmt::format("'{}' is not a time", number));
  return ms;
}

class LogReader {
 public:
  void read(const std::string& raw, size_t number) {
    line_ = number;
    const std::string line = lower_case(raw);
    try {
      // The mark may stand anywhere, since the program may have left a line of its own unfinished.
      if (const size_t start = line.rfind(kOwnMark); start != std::string::npos) {
        read_own(line.substr(start + kOwnMark.size()));
      } else if (const size_t mark = line.rfind("_verbose,"); mark != std::string::npos) {
        read_onednn(line.substr(mark));
      }
    } catch (const UsageError& error) {
      note({}, error.what(), 0).is_damaged = true;
    }
  }

  Log finish() {
    if (log_.calls.empty()) {
      throw UsageError("it has no calls; make it with ONEDNN_VERBOSE=1 or TILEFOLD_VERBOSE=1");
    }
    for (size_t i = 0; i < times_.size(); ++i) {
      log_.calls[i].count = std::ssize(times_[i]);
      log_.calls[i].ms = median(times_[i]);
    }
    return std::move(log_);
  }

 private:
  static constexpr std::string_view kOwnMark = "tilefold_verbose:";

  // Counts one call with the equal ones before it. `identity` tells apart skipped calls that have
  // the same obstacle.
  LoggedCalls& note(const Words& words, const std::string& obstacle, double ms,
                    const std::string& identity = "") {
    const auto [place, is_new] =
        places_.try_emplace(join(words) + obstacle + identity, log_.calls.size());
    if (is_new) {
      log_.calls.push_back({words, obstacle, false, line_});
      times_.emplace_back();
    }
    times_[place->second].push_back(ms);
    return log_.calls[place->second];
  }

  void note_threads(const std::string& count) {
    log_.threads = std::max(log_.threads, static_cast<int>(parse_integer(count, 1, 1 << 20)));
  }

  void read_own(const std::string& text) {
    Words words = words_in(text);
    const auto end = std::ranges::find(words, "#");
    if (words.end() - end < 3 || end[2] != "ms" || !words[0].starts_with("--threads=")) {
      throw UsageError("it is cut short");
    }
    note_threads(split(words[0], '=')[1]);
    note({words.begin() + 1, end}, "", parse_time(end[1]));
  }

  // Reads a header or a call. A call is read from "exec" on, since what comes before that differs
  // between versions: v1, a timestamp, "primitive".
  void read_onednn(const std::string& text) {
    Words fields = split(text, ',');
    if (const size_t at = text.find(",nthr:"); at != std::string::npos) {
      const Words rest = words_in(text.substr(at + 6));
      if (!rest.empty()) note_threads(rest[0]);
    }
    const bool is_graph = std::ranges::find(fields, "graph") != fields.end();
    if (const size_t at = text.find("operation,");
        at != std::string::npos && !is_graph && text.find("template:") < at) {
      columns_ = split(words_in(text.substr(at))[0], ',');
    }
    fields.erase(fields.begin(), std::ranges::find(fields, "exec"));
    if (fields.empty()) return;
    while (words_in(fields.back()).empty()) fields.pop_back();  // A spreadsheet adds empty fields.
    if (is_graph) {
      if (ends_in_split_number(fields)) rejoin_fraction(fields, fields.size() - 2);
      const double ms = parse_time(fields.back());
      fields.pop_back();
      note({}, "a partition of the graph API", ms, join(fields));
      return;
    }
    Columns columns = columns_of(columns_, fields);
    const double ms = parse_time(columns["exec_time"]);
    const auto call = words_of_call(columns);
    if (const Skip* skip = std::get_if<Skip>(&call)) {
      note({}, skip->reason, ms, columns["memory_descriptors"] + columns["problem_desc"]);
    } else {
      note(std::get<Words>(call), "", ms);
    }
  }

  Log log_;
  std::vector<Samples> times_;  // The times of each entry in log_.calls.
  std::map<std::string, size_t> places_;
  size_t line_ = 0;
  Words columns_ = split(
      "operation,engine,primitive,implementation,prop_kind,memory_descriptors,attributes,auxiliary,"
      "problem_desc,exec_time",
      ',');
};

}  // namespace

Log read_log(const std::filesystem::path& path) {
  LogReader reader;
  read_lines(path, [&](const std::string& line, size_t number) { reader.read(line, number); });
  return reader.finish();
}

}  // namespace tilefold::cli
