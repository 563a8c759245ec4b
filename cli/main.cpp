#include <iostream>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/terminal.hpp"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const tilefold::cli::Terminal terminal;
  tilefold::cli::Console console(std::cout, std::cerr, tilefold::cli::Terminal::shows_errors());
  const int status = tilefold::cli::run_command(arguments, console);
  if (std::cout) return status;
  console.note("tilefold: could not write the results\n");
  return 1;
}
