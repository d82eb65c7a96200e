#include "ucp/core/describe.h"

#include "ucp/core/worker.h"
#include "ucp/rma/key.h"
#include "ucp/wireup/address.h"
#include "ucs/log/log.h"
#include "ucs/log/status.h"

namespace ucp {
namespace {

std::string heading(std::string_view title) { return fmt::format("#\n# {}\n#\n", title); }

template <typename Value>
std::string row(std::string_view label, const Value& value) {
  return fmt::format("# {:>20}: {}\n", label, value);
}

std::string message_protocols(const uct::LaneTraits& lane, const ProtocolTable& table) {
  std::string text = "0..";
  if (table.whole_below() != 0) text += fmt::format("<one record>..{}..", table.whole_below());
  if (table.whole_below() < table.rendezvous_from()) {
    text += "<eager fragments>..";
    if (table.rendezvous_from() == ucs::kSizeInf) return text + "(inf)";
    text += fmt::format("{}..", table.rendezvous_from());
  }
  if (lane.direct) return text + "<rendezvous, RDMA read>..(inf)";
  return text + (lane.reads ? "<rendezvous, direct copy>..(inf)" : "<rendezvous>..(inf)");
}

std::string access_protocols(const uct::LaneTraits& lane, const ProtocolTable& table) {
  if (lane.direct) return fmt::format("0..<RDMA, copied>..{}..<RDMA, zero-copy>..(inf)", lane.eager_limit + 1);
  if (table.far_access_from() == SIZE_MAX) return "0..<records>..(inf)";
  return fmt::format("0..<records>..{}..<direct copy>..(inf)", table.far_access_from());
}

}  // namespace

std::string describe(const Context& context) {
  std::string text = heading("UCP context");
  // Open MPI decides from these lines whether to use the library.
  unsigned resource = 0;
  unsigned domain = 0;
  for (const auto& [component, devices] : context.components()) {
    for (const std::string& device : devices) {
      text += fmt::format("#      resource {:<2} :  md {:<2} dev {:<2} flags -- {}/{}\n", resource, domain, resource,
                          component->name, device);
      ++resource;
    }
    ++domain;
  }
  return text + "#\n";
}

std::string describe(Worker& worker) {
  std::string text = heading(fmt::format("UCP worker '{}'", worker.name()));
  text += row("uid", fmt::format("{:016x}", worker.id().uid));
  text += row("address", fmt::format("{} bytes", pack_address(worker, false).size()));
  for (const auto& transport : worker.transports()) text += row("transport", transport->traits().transport);
  return text + row("endpoints", worker.endpoints().size()) + "#\n";
}

std::string describe(Endpoint& endpoint) {
  std::string text = heading("UCP endpoint") + row("peer", fmt::format("{:016x}", endpoint.key().peer));
  const uct::LaneTraits* lane = endpoint.traits();
  if (lane == nullptr) return text + row("lane", "none") + "#\n";
  const ProtocolTable table(*lane, endpoint.worker().settings());
  text += row("lane[0]", fmt::format("{}/{}", lane->transport, lane->device));
  for (const char* call : {"tag_send", "am_send", "stream_send"}) text += row(call, message_protocols(*lane, table));
  return text + row("put, get", access_protocols(*lane, table)) + "#\n";
}

std::string describe(Region& region) {
  return heading("UCP memory allocation") +
         row("allocated", fmt::format("{} bytes at {:#x}", region.extent.length, region.extent.base)) +
         row("same-host peers", region.file ? "map it" : "reach it by messages") +
         row("rkey size", pack_key(region).size()) + "#\n";
}

std::string describe(const Request& request) {
  const char* status = ucs::status_text(request.status());
  switch (request.style()) {
    case Request::Style::kTagReceive:
      return fmt::format("tag receive of up to {} bytes: {}", request.buffer.size(), status);
    case Request::Style::kLength:
      return fmt::format("receive of up to {} bytes: {}", request.buffer.size(), status);
    default:
      return fmt::format("send, access or flush: {}", status);
  }
}

void log_protocols(Endpoint& endpoint) {
  const uct::LaneTraits& lane = endpoint.lane()->traits();
  const ProtocolTable& table = endpoint.outbox().protocols();
  const std::string line =
      fmt::format("worker {:016x} over {}/{}: messages {}; put and get {}", endpoint.key().peer, lane.transport,
                  lane.device, message_protocols(lane, table), access_protocols(lane, table));
  ucs::log::write(UCS_LOG_LEVEL_INFO, "{}", fmt::make_format_args(line));
}

}  // namespace ucp
