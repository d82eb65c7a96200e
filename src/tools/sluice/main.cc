// sluice: picks a subcommand.
#include <fmt/core.h>

#include <cstdlib>

#include "tools/common/arguments.h"
#include "tools/sluice/commands.h"

namespace tools {
namespace {

struct Command {
  std::string_view name;
  int (*run)(const Words&);
  std::string_view summary;
};

const std::initializer_list<Command> kCommands{
    {"run", run_command, "Run a program, or an MPI job, on Sluice"},
    {"doctor", doctor_command, "Try each transport, and say what works and how to mend the rest"},
    {"top", top::command, "Show the traffic and queues of your running processes"},
    {"tune", tune::command, "Measure the protocols here, and write or serve hints"},
};

int dispatch(const Words& words) {
  std::vector<std::string_view> names;
  std::string list = "Commands:\n";
  for (const Command& command : kCommands) {
    names.push_back(command.name);
    list += fmt::format("  {:<10}{}\n", command.name, command.summary);
  }
  if (!words.empty() && !words.front().starts_with('-')) {
    return kCommands.begin()[to_choice(words.front(), names)].run({words.begin() + 1, words.end()});
  }
  Arguments arguments("sluice", "Runs programs on Sluice, and shows how it is doing.",
                      list + "\n'sluice COMMAND --help' describes each. See sluice(1).");
  if (arguments.parse(words)) throw UsageError("name a command; --help lists them");
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace tools

int main(int argc, char** argv) { return tools::run_tool("sluice", {argv + 1, argv + argc}, tools::dispatch); }
