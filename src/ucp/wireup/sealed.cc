#include "ucp/wireup/sealed.h"

#include <algorithm>
#include <boost/crc.hpp>

#include "ucs/util/error.h"

namespace ucp {
namespace {

struct Frame {
  std::array<char, 3> magic;
  uint8_t version;
  uint16_t length;
  uint16_t inverted_length;
  uint32_t checksum;  // In the writer's byte order, so a host with the other order refuses the blob.
};

uint32_t checksum_of(ucs::Bytes body) {
  boost::crc_32_type crc;
  crc.process_bytes(body.data(), body.size());
  return crc.checksum();
}

}  // namespace

std::vector<std::byte> seal(const BlobKind& kind, ucs::Bytes body) {
  const Frame frame{kind.magic, kind.version, static_cast<uint16_t>(body.size()), static_cast<uint16_t>(~body.size()),
                    checksum_of(body)};
  std::vector<std::byte> blob;
  blob.reserve(sizeof frame + body.size());
  ucs::append(blob, ucs::bytes_of(frame));
  ucs::append(blob, body);
  return blob;
}

const void* whole_blob(const BlobKind& kind, ucs::Bytes bytes) {
  ucs::Bytes body = bytes;
  Frame frame{};
  if (!ucs::take(body, frame) || frame.length > body.size()) {
    throw ucs::Error(UCS_ERR_INVALID_ADDR, "the {} is cut short", kind.noun);
  }
  return bytes.data();
}

ucs::Bytes unseal(const BlobKind& kind, const void* blob) {
  const auto* text = static_cast<const char*>(blob);
  if (text == nullptr) throw ucs::Error(UCS_ERR_INVALID_PARAM, "the {} is NULL", kind.noun);
  // Byte by byte, since a foreign one may be very short.
  if (std::ranges::mismatch(kind.magic, std::span(text, kind.magic.size())).in1 != kind.magic.end()) {
    throw ucs::Error(UCS_ERR_INVALID_ADDR, "the {} is damaged or was not made by Sluice; both ends must run Sluice",
                     kind.noun);
  }
  const auto frame = ucs::load<Frame>(blob);
  if (frame.version != kind.version) {
    throw ucs::Error(UCS_ERR_UNSUPPORTED,
                     "the {} has format version {} and this Sluice reads version {}; use one release at both ends",
                     kind.noun, frame.version, kind.version);
  }
  const ucs::Bytes body = ucs::bytes_at(text + sizeof frame, frame.length);
  if ((frame.length ^ frame.inverted_length) != UINT16_MAX || checksum_of(body) != frame.checksum) {
    throw ucs::Error(UCS_ERR_INVALID_ADDR, "the {} is damaged: its checksum is wrong", kind.noun);
  }
  return body;
}

}  // namespace ucp
