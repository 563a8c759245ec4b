#include "cli/command.hpp"

#include <algorithm>
#include <new>

#include "cli/bench/bench.hpp"
#include "cli/check/check.hpp"
#include "cli/explain.hpp"
#include "cli/help.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::cli {
namespace {

int run_on_problems(const std::string& command, const Request& request, Console& console) {
  const Options& options = request.options;
  if (command != "bench" && (options.json || options.in_sequence || options.peer != Peer::none)) {
    throw UsageError("--json, --in-sequence and --vs are flags of bench");
  }
  if (request.problems.empty() && request.skipped.empty()) {
    throw UsageError("no problem was given, or none matches; see tilefold " + command + " --help");
  }
  if (command == "check") return check(request, console);
  if (request.problems.empty()) {
    console.note("tilefold: every problem was skipped\n" + request.skipped_lines());
    return 1;
  }
  if (command == "list") return list(request, console);
  return command == "bench" ? bench(request, console) : explain(request, console);
}

int dispatch(std::span<const std::string> arguments, Console& console) {
  if (arguments.empty()) {
    console.note(help(""));
    return 2;
  }
  const std::string& command = arguments.front();
  const std::span<const std::string> rest = arguments.subspan(1);
  const auto asks_for_help = [](const std::string& word) { return is_one_of(word, "--help -h"); };
  if (command == "help" || std::any_of(arguments.begin(), arguments.end(), asks_for_help)) {
    console.print(help(command == "help" && !rest.empty() ? rest.front() : command));
    return 0;
  }
  if (command == "--version") {
    console.print("tilefold " + std::string(version()) + "\n");
    return 0;
  }
  if (find_driver(command) != nullptr) {
    throw UsageError("'" + command + "' is a driver, which follows a command: tilefold check --" +
                     command + " PROBLEM");
  }
  if (!is_one_of(command, "check bench explain list info")) {
    throw UsageError("'" + command + "' is not a command: check, bench, explain, list or info");
  }

  isa();  // A bad TILEFOLD_ISA is reported once, not for each problem.
  if (command != "info") return run_on_problems(command, read_arguments(rest), console);
  if (!rest.empty()) throw UsageError("info takes no arguments");
  return info(console);
}

}  // namespace

int run_command(std::span<const std::string> arguments, Console& console) {
  const auto fail = [&](const std::string& message, int status) {
    console.note("tilefold: " + printable(message) + "\n");
    return status;
  };
  try {
    return dispatch(arguments, console);
  } catch (const UsageError& error) {
    return fail(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", 1);
  } catch (const std::exception& error) {
    return fail(error.what(), 1);
  }
}

}  // namespace tilefold::cli
