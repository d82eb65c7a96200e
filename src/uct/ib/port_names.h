// The ports that the settings allow, by names such as mlx5_0:1.
#pragma once

#include <string>
#include <vector>

#include "ucs/config/settings.h"

namespace uct::ib {

struct PortName {
  // Of one that usable_ports() gave.
  explicit PortName(const std::string& name)
      : device(name.substr(0, name.rfind(':'))), number(std::stoi(name.substr(device.size() + 1))) {}

  std::string device;
  uint8_t number;
};

// In UCX_NET_DEVICES, an adapter's name stands for all its ports.
std::vector<std::string> usable_ports(const ucs::Settings& settings);

}  // namespace uct::ib
