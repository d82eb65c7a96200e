#include "uct/tcp/wire.h"

#include <boost/uuid/name_generator_sha1.hpp>

namespace uct::tcp {

// A name-based UUID is SHA-1 over a key and then a text. For texts of one length that authenticates them.
Proof prove(uint64_t secret, const Challenge& challenge, const Greeting& greeting, Verdict verdict) {
  boost::uuids::uuid key{};
  ucs::store(key.begin(), std::array{kProtocol, secret});
  const std::array text{challenge.callee, challenge.nonce, greeting.caller,
                        greeting.pair,    greeting.nonce,  static_cast<uint64_t>(verdict)};
  return ucs::load<Proof>(boost::uuids::name_generator_sha1(key)(text.data(), sizeof text).begin());
}

}  // namespace uct::tcp
