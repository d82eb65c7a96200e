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

std::string_view message_protocol(const uct::LaneTraits& lane, const ProtocolTable& table, size_t size, Demand demand) {
  const Protocol protocol = table.for_message(size, 0, demand);
  if (protocol != Protocol::kRendezvous) return protocol == Protocol::kWhole ? "one record" : "eager fragments";
  if (lane.direct) return "rendezvous, RDMA read";
  return lane.reads && !table.pulls(size, lane).value_or(false) ? "rendezvous, direct copy" : "rendezvous";
}

std::string message_protocols(const uct::LaneTraits& lane, const ProtocolTable& table, Demand demand = Demand::kAny) {
  std::vector<size_t> starts{0, lane.max_record + 1};
  if (table.rendezvous_from() != ucs::kSizeInf) starts.push_back(table.rendezvous_from());
  for (size_t each = 0; each < ucs::hints::kClasses; ++each) starts.push_back(ucs::hints::over(each) + 1);
  std::ranges::sort(starts);
  std::string text;
  std::string_view last;
  for (const size_t start : starts) {
    const std::string_view protocol = message_protocol(lane, table, start, demand);
    if (std::exchange(last, protocol) != protocol) text += fmt::format("{}..<{}>..", start, protocol);
  }
  return text + "(inf)";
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
  ProtocolTable table(*lane, endpoint.worker().settings());
  table.heed(endpoint.worker().context().advisor(), *lane);
  text += row("lane[0]", fmt::format("{}/{}", lane->transport, lane->device));
  for (const char* call : {"tag_send", "am_send"}) text += row(call, message_protocols(*lane, table));
  text += row("stream_send", message_protocols(*lane, table, Demand::kAnyOrSlices));
  text += row("put, get", access_protocols(*lane, table)) + row("atomics", "<records>");
  if (lane->same_host) text += row("allocated regions", "<mapped: loads, stores and atomic instructions>");
  return text + "#\n";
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
