#include "cli/benchdnn/logged_problems.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cli/benchdnn/log_file.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"
#include "cli/text_file.hpp"

namespace tilefold::cli {
namespace {

// Makes the problem without the command line's reader. A log comes from another program, so its
// lines may state problems but must not steer the command.
std::variant<Problem, Skip> logged_problem(const LoggedCalls& calls) {
  std::vector<std::string> words = calls.words;
  const bool training = std::erase(words, "--training") > 0;
  const Driver* const driver =
      words.size() > 1 && words[0].starts_with("--") ? find_driver(words[0].substr(2)) : nullptr;
  if (driver == nullptr) throw UsageError("the driver or the problem is missing");
  Settings settings;
  for (const std::string& word : std::span(words).subspan(1, words.size() - 2)) {
    const std::vector<std::string> parts = split(word, '=');
    const bool has_value = word.starts_with("--") && parts.size() == 2 && !parts[1].empty();
    const ProblemFlag* const flag = has_value ? find_problem_flag(parts[0].substr(2)) : nullptr;
    if (flag == nullptr) throw UsageError("'" + word + "' is not a flag of a problem");
    flag->require_taken_by(*driver);
    flag->apply(settings, lower_case(parts[1]));
  }
  auto made = make_problem(*driver, parse_descriptor(*driver, words.back()), settings);
  if (Problem* problem = std::get_if<Problem>(&made)) {
    problem->words = std::move(words);
    problem->repeats = calls.count;
    problem->logged_ms = calls.ms;
    if (training) problem->use_training_conv();
  }
  return made;
}

}  // namespace

void add_logged_problems(const std::filesystem::path& path, Request& request) {
  const Log log = read_log(path);
  request.logged_threads = std::max(request.logged_threads, log.threads);
  std::string first_fault;
  for (const LoggedCalls& calls : log.calls) {
    std::string reason = calls.obstacle;
    const auto note_fault = [&](const std::string& cause) {
      if (first_fault.empty()) {
        first_fault = fmt::format("{}:{}: {}", text_of(path), calls.line, cause);
      }
      reason = "not understood, first at " + first_fault;
    };
    try {
      if (calls.is_damaged) {
        note_fault(calls.obstacle);
      } else if (reason.empty()) {
        auto made = logged_problem(calls);
        if (Problem* problem = std::get_if<Problem>(&made)) {
          request.problems.push_back(std::move(*problem));
          continue;
        }
        reason = calls.words[0].substr(2) + " with " + std::get<Skip>(made).reason;
      }
    } catch (const UsageError& error) {
      note_fault(error.what());
    }
    request.skipped[reason] += calls.count;
    request.skipped_ms[reason] += static_cast<double>(calls.count) * calls.ms;
  }
}

}  // namespace tilefold::cli
