#include "ucp/wireup/address.h"

#include "ucp/core/worker.h"
#include "ucp/wireup/sealed.h"

namespace ucp {
namespace {

// The body is a WorkerId, and then for each transport an Entry, its name and its address.
constexpr BlobKind kAddress{{'\xf5', 'S', 'a'}, 1, "worker address"};

struct Entry {
  uint16_t name_length;
  uint16_t address_length;
};

}  // namespace

std::vector<std::byte> pack_address(Worker& worker, bool network_only) {
  std::vector<std::byte> body;
  ucs::append(body, ucs::bytes_of(worker.id()));
  for (const auto& transport : worker.transports()) {
    if (network_only && transport->traits().same_host) continue;
    const std::string_view name = transport->traits().transport;
    const std::vector<std::byte> address = transport->address();
    ucs::append(body, ucs::bytes_of(Entry{static_cast<uint16_t>(name.size()), static_cast<uint16_t>(address.size())}));
    ucs::append(body, std::as_bytes(std::span(name)));
    ucs::append(body, address);
  }
  std::vector<std::byte> packed = seal(kAddress, body);
  if (packed.size() > kMaxAddress) {
    throw ucs::Error(UCS_ERR_EXCEEDS_LIMIT, "the worker's address is over {} bytes; narrow UCX_NET_DEVICES",
                     kMaxAddress);
  }
  return packed;
}

Address::Address(const void* packed) {
  ucs::append(body_, unseal(kAddress, packed));
  if (body_.size() < sizeof(uct::WorkerId)) throw ucs::Error(UCS_ERR_INVALID_ADDR, "the worker address is too short");
}

Address::Address(ucs::Bytes packed) : Address(whole_blob(kAddress, packed)) {}

std::vector<std::pair<std::string_view, ucs::Bytes>> Address::entries() const {
  std::vector<std::pair<std::string_view, ucs::Bytes>> entries;
  ucs::Bytes rest = ucs::Bytes(body_).subspan(sizeof(uct::WorkerId));
  for (Entry entry{}; ucs::take(rest, entry) && size_t{entry.name_length} + entry.address_length <= rest.size();) {
    entries.emplace_back(std::string_view(reinterpret_cast<const char*>(rest.data()), entry.name_length),
                         rest.subspan(entry.name_length, entry.address_length));
    rest = rest.subspan(entry.name_length + entry.address_length);
  }
  return entries;
}

bool Address::find(std::string_view transport, ucs::Bytes& address) const {
  for (const auto& entry : entries()) {
    if (entry.first != transport) continue;
    address = entry.second;
    return true;
  }
  return false;
}

}  // namespace ucp
