#include "cli/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/benchdnn/batch_file.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

std::string field(std::string_view label, const std::string& value) {
  return fmt::format("{:<10}{}\n", label, value);
}

std::string isa_field(const inspect::Machine& machine) {
  std::string text = fmt::format("{}, {} lanes", machine.isa, machine.lanes);
  if (machine.isa != machine.best_isa) {
    text += fmt::format(" (capped by TILEFOLD_ISA; the CPU offers {})", machine.best_isa);
  }
  text = field("isa", text);
  if (machine.interpreted) text += field("", "Kernels are interpreted: correct, but slow.");
  return text;
}

std::string shapes_of(const Problem& problem) {
  const auto extents = [](const Format& format) { return fmt::join(format.shape, "x"); };
  if (problem.shape.axes.empty() && !problem.runs_as_network()) {
    return fmt::format("input and output {}", extents(problem.input));
  }
  std::string text = fmt::format("input {}", extents(problem.input));
  for (const Format& other : problem.more_inputs) text += fmt::format(" and {}", extents(other));
  if (problem.has_weights()) text += fmt::format(", weights {}", extents(problem.weights));
  return text + fmt::format(", output {}", extents(problem.output));
}

std::string explanation_of(const Problem& problem) {
  const inspect::Explanation explanation = explain_problem(problem);
  const inspect::Description& plan = explanation.plan;
  const int threads = get_num_threads();

  std::string text = field("problem", printable(problem.text()));
  text += field("shapes", shapes_of(problem));
  text += isa_field(inspect::machine());
  text += field("plan", plan.name) + field("", plan.details);
  text +=
      field("scratch", fmt::format("{} for {} thread{}{}", format_bytes(explanation.scratch_bytes),
                                   threads, threads == 1 ? "" : "s",
                                   problem.runs_as_network() ? "" : ", at any batch size"));
  if (explanation.packed_bytes > 0 || problem.holds_weights()) {
    text += field("packed", format_bytes(explanation.packed_bytes) + " of weights");
  }
  text += field("why", explanation.reason);
  if (plan.cycles == 0) return text;  // No cost model chose it.
  text += field("estimate", fmt::format("{:>12.0f} cycles  {}", plan.cycles, plan.name));
  for (const inspect::Description& rival : explanation.rivals) {
    text += field("", fmt::format("{:>12.0f} cycles  {} ({:.2f}x)", rival.cycles, rival.name,
                                  rival.cycles / plan.cycles));
  }
  return text;
}

}  // namespace

int list(const Request& request, Console& console) {
  for (const Problem& problem : request.problems) {
    size_t bytes = problem.input.bytes() + problem.output.bytes() + problem.weight_bytes();
    for (const Format& other : problem.more_inputs) bytes += other.bytes();
    std::string line = "--reset";
    // A problem's words need not name the default driver, but --reset keeps the last one.
    if (problem.driver->name == kConv.name && std::ranges::count(problem.words, "--conv") == 0) {
      line += " --conv";
    }
    for (const std::string& word : problem.words) line += " " + batch_word(word);
    console.print(
        fmt::format("{} # {:.0f} operations, {} bytes\n", line, problem.operations, bytes));
  }
  console.note(request.skipped_lines());
  return 0;
}

int explain(const Request& request, Console& console) {
  set_num_threads(std::max(request.options.threads, 1));
  for (const Problem& problem : request.problems) {
    if (&problem != request.problems.data()) console.print("\n");
    console.print(explanation_of(problem));
  }
  console.note(request.skipped_lines());
  return 0;
}

int info(Console& console) {
  const inspect::Machine machine = inspect::machine();
  console.print(
      field("tilefold", std::string(version())) + field("cpu", machine.cpu_name) +
      isa_field(machine) +
      field("caches", fmt::format("L1 {}, L2 {}, L3 {}", format_bytes(machine.l1_bytes),
                                  format_bytes(machine.l2_bytes), format_bytes(machine.l3_bytes))) +
      field("threads", std::to_string(get_num_threads())));
  return 0;
}

}  // namespace tilefold::cli
