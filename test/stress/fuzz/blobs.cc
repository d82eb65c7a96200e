// Worker addresses and remote keys. Most inputs get a right checksum, or they would never pass the frame.
#include <unistd.h>

#include <algorithm>

#include "target.h"
#include "ucp/core/worker.h"
#include "ucp/rma/key.h"
#include "ucp/wireup/address.h"
#include "ucp/wireup/sealed.h"

namespace fuzz {
namespace {

struct Blob {
  explicit Blob(Data packed) : whole(std::move(packed)) {}

  Data whole;
  ucp::BlobKind kind{ucs::load<std::array<char, 3>>(whole.data()), static_cast<uint8_t>(whole[3]), "blob"};
  ucs::Bytes body = ucp::unseal(kind, whole.data());
};

ucp::Worker& addressed_worker() {
  static ucp::Worker& worker = ucp::Worker::of(make_worker(make_context("self,shm,tcp")));
  return worker;
}

const Blob& real_address() {
  static const Blob blob(ucp::pack_address(addressed_worker(), false));
  return blob;
}

// Each transport judges every entry, which connects to nothing.
void read_address(ucs::Bytes input) {
  const Blob& real = real_address();
  const bool sealed = next<uint8_t>(input) != 0;
  const Data packed = sealed ? ucp::seal(real.kind, overlay(real.body, input)) : overlay(real.whole, input);
  try {
    const ucp::Address address{ucs::Bytes(packed)};
    for (const auto& [name, entry] : address.entries()) {
      touch(std::as_bytes(std::span(name)));
      const Data alone(entry.begin(), entry.end());
      for (const auto& transport : addressed_worker().transports()) transport->obstacle(~address.worker().uid, alone);
    }
  } catch (const ucs::Error& error) {
    require(error.status() < UCS_OK, "a refusal is an error");
  }
}

const Target kAddress(
    "address",
    [] {
      return std::vector<Data>{join(uint8_t{1}, Data(real_address().body.size())),
                               join(uint8_t{0}, Data(real_address().whole.size()))};
    },
    read_address);

const Blob& real_key() {
  static const Blob blob([] {
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS;
    params.length = 10'000;
    params.flags = UCP_MEM_MAP_ALLOCATE;
    return ucp::pack_key(addressed_worker().context().regions().map(params));
  }());
  return blob;
}

// Whatever a key allows in place must be there to use.
void read_key(ucs::Bytes input) {
  const Blob& real = real_key();
  const bool same_host = next<uint8_t>(input) != 0;
  const auto offset = next<uint16_t>(input);
  Data body = overlay(real.body, input);
  // The owner stays this process, so that no other's descriptors are looked at.
  const pid_t self = getpid();
  const ucs::Bytes id = ucs::bytes_of(self);
  const size_t owner_at = std::search(real.body.begin(), real.body.end(), id.begin(), id.end()) - real.body.begin();
  require(owner_at < real.body.size(), "a key names its owner");
  if (body.size() >= owner_at + sizeof self) ucs::store(&body[owner_at], self);
  try {
    const ucp::RemoteKey key(ucp::seal(real.kind, body).data(), same_host);
    for (const uint64_t address : {key.extent().base + offset, key.extent().base + key.extent().length - 8}) {
      if (key.allows_in_place(address, 8, ucp::Extent::kRead)) touch({key.local(address), 8});
      if (key.allows_in_place(address, 8, ucp::Extent::kWrite)) ucs::store(key.local(address), address);
      key.require(address, 8, ucp::Extent::kRead);
      if (key.mapped()) touch({key.local(address), 8});
    }
  } catch (const ucs::Error& error) {
    require(error.status() < UCS_OK, "a refusal is an error");
  }
}

const Target kKey(
    "key",
    [] {
      return std::vector<Data>{join(uint8_t{1}, uint16_t{8}, Data(real_key().body.size())),
                               join(uint8_t{0}, uint16_t{8}, Data(real_key().body.size() + 16))};
    },
    read_key);

}  // namespace
}  // namespace fuzz
