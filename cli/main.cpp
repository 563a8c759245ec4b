#include <unistd.h>

#include <iostream>
#include <string>
#include <vector>

#include "cli/command.hpp"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  tilefold::cli::Console console(std::cout, std::cerr, isatty(STDERR_FILENO) != 0);
  const int status = tilefold::cli::run_command(arguments, console);
  if (std::cout) return status;
  console.note("tilefold: could not write the results\n");
  return 1;
}
