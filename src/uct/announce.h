#pragma once

#include "ucs/config/settings.h"
#include "ucs/log/log.h"

namespace uct {

// For UCX_PROTO_INFO. Its line about protocols may come before a network lane has connected, or knows its device.
inline void announce_lane(const ucs::Settings& settings, std::string_view transport, std::string_view device,
                          auto name_peer) {
  if (!settings.proto_info) return;
  const std::string peer = name_peer();
  ucs::log::write(UCS_LOG_LEVEL_INFO, "connected to {} by {}/{}", fmt::make_format_args(peer, transport, device));
}

}  // namespace uct
