// The sections of ucx_info's output.
#pragma once

#include <optional>

#include "tools/common/handles.h"

namespace tools::info {

void print_version();
void print_system();
void print_build();
// All of them if `transport` is empty.
void print_devices(const std::string& transport);
void print_settings(bool documented, bool comment_defaults, const std::string& filter);

enum class Devices : uint8_t { kAll, kShm, kNet, kSelf };
enum class Peer : uint8_t { kSelf, kIntra, kInter };

struct Objects {
  bool context = false, worker = false, endpoint = false;
  std::optional<size_t> memory;
  uint64_t features = 0;
  bool error_handling = false;
  Devices devices = Devices::kAll;
  Peer peer = Peer::kSelf;
  std::string listener;
  bool ipv6 = false;
};

// Makes them, connects them and has the library describe them.
void print_objects(const Objects& objects);

}  // namespace tools::info
