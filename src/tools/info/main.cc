// ucx_info: prints what the library and this host offer, in the layouts of UCX's tool.
#include <fmt/core.h>

#include "tools/common/arguments.h"
#include "tools/info/info.h"
#include "ucs/config/text.h"

namespace tools::info {
namespace {

struct Feature {
  char letter;
  uint64_t bits;
};

constexpr auto kFeatures = std::to_array<Feature>({{'a', UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64},
                                                   {'r', UCP_FEATURE_RMA},
                                                   {'t', UCP_FEATURE_TAG},
                                                   {'s', UCP_FEATURE_STREAM},
                                                   {'m', UCP_FEATURE_AM},
                                                   {'w', UCP_FEATURE_WAKEUP},
                                                   {'e', 0}});

void read_features(const std::string& letters, Objects& objects) {
  for (const char letter : letters) {
    const auto* feature = std::ranges::find(kFeatures, letter, &Feature::letter);
    if (feature == kFeatures.end()) {
      throw UsageError(fmt::format("'{}' is not one of the features that Sluice has: a, r, t, s, m, w and e", letter));
    }
    objects.features |= feature->bits;
    objects.error_handling |= letter == 'e';
  }
}

void add_object_options(Arguments& app, Objects& o) {
  app.group("UCP objects (these need -u)");
  app.flag("-p", o.context, "Show a context");
  app.flag("-w", o.worker, "Show a worker");
  app.flag("-e", o.endpoint, "Show an endpoint: its lane, and the protocol for each range of sizes");
  app.value("-m", "SIZE[,host]", "Show an allocation of this size", [&](const std::string& v) {
    const Words parts = split(v, ',');
    if (parts.size() > 1) to_choice(v.substr(parts[0].size() + 1), {"host"});
    o.memory = to_size(parts[0]);
  });
  app.value("-u", "LETTERS",
            "Features: atomics, rma, tags, streams, active messages (a, r, t, s, m); wakeup (w), errors (e)",
            [&](auto& v) { read_features(v, o); });
  app.value("-D", "TYPE", "The devices to use: all (default), shm, net or self", [&](auto& v) {
    o.devices = static_cast<Devices>(to_choice(v, {"all", "shm", "net", "self"}));
  });
  app.value("-P", "PLACE", "The endpoint's peer: self (default), intra (this host) or inter (another)", [&](auto& v) {
    o.peer = static_cast<Peer>(to_choice(v, {"self", "intra", "inter"}));
  });
  app.value("-A", "ADDRESS", "Make the endpoint through a listener at this address of the host",
            [&](auto& v) { o.listener = v; });
  app.flag("-6", o.ipv6, "Resolve that address to IPv6");
  for (const char* name : {"-n", "-N"}) {
    app.value(name, "COUNT", "An estimate of endpoints, on which nothing in Sluice depends",
              [](auto& v) { to_number(v, 0, UINT32_MAX); });
  }
}

int run(const Words& words) {
  bool version = false, system = false, build = false, devices = false, config = false, full = false, comment = false,
       hidden = false, refused = false;
  std::string transport, filter;
  Objects objects;
  Arguments app("ucx_info", "Shows Sluice's version, settings and transports, and how UCP would use them.",
                "See ucx_info(1).");
  app.flag("-v", version, "Show the version");
  app.flag("-s", system, "Show the system");
  app.flag("-b", build, "Show the build's configuration");
  app.flag("-d", devices, "Show transports and devices");
  app.value("-t", "NAME", "With -d, only this transport", [&](auto& v) { transport = ucs::text::to_lower(v); });
  app.group("Settings");
  app.flag("-c", config, "Show the settings in force");
  app.flag("-f", full, "The same, with each one's description and syntax");
  app.flag("-C", comment, "The same, with those at their defaults commented out");
  app.value("-F", "TEXT", "Only the settings whose names contain this", [&](auto& v) { filter = v; });
  app.flag("-a", hidden, "Include hidden settings, of which there are none");
  add_object_options(app, objects);
  app.group("");
  app.flag("-y,-T,-M", refused, "");
  if (!app.parse(words)) return EXIT_SUCCESS;

  config = config || full || comment || hidden || app.given("-F");
  const bool any_object = objects.context || objects.worker || objects.endpoint || objects.memory;
  if (refused)
    throw UsageError("-y, -T and -M are not supported; lstopo shows the topology, and ucx_perftest measures");
  if (!transport.empty() && !devices) throw UsageError("-t needs -d");
  if (!(version || system || build || devices || config || any_object)) {
    throw UsageError("choose what to show, such as -v, -d or -c; -h lists the options");
  }
  if (any_object && (objects.features & ~UCP_FEATURE_WAKEUP) == 0) {
    throw UsageError("-p, -w, -e and -m need -u with at least one of a, r, t, s and m, such as -u t");
  }
  if (version) print_version();
  if (system) print_system();
  if (build) print_build();
  if (devices) print_devices(transport);
  if (config) print_settings(full, comment, filter);
  if (any_object) print_objects(objects);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace tools::info

int main(int argc, char** argv) { return tools::run_tool("ucx_info", {argv + 1, argv + argc}, tools::info::run); }
