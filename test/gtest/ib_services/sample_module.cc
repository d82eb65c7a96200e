// A module whose two transports have a device each, and cannot be opened.
#include <array>

#include "ucs/log/log.h"
#include "ucs/util/error.h"
#include "uct/module.h"

namespace {

std::vector<std::string> sample_devices(const ucs::Settings& settings) {
  ucs::log::info("the sample module is in generation {}", ucs::fork_generation());
  return uct::device_if_allowed("sample0", settings.net_devices);
}

std::unique_ptr<uct::Transport> open_sample(uct::Host& /*host*/, const std::vector<std::string>& devices) {
  throw ucs::Error(UCS_ERR_BUSY, "{} is only a sample", devices.front());
}

}  // namespace

const uct::Module* sluice_module() {
  static const uct::Component rc{"rc", {"ib"}, {}, sample_devices, open_sample};
  static const uct::Component ud{"ud", {"ib"}, {}, sample_devices, open_sample};
  static constexpr std::array components{&rc, &ud};
  static const uct::Module module{.components = components};
  return &module;
}
