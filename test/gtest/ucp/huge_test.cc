// Messages just over 2 GiB and 4 GiB, where 32-bit lengths and the kernel's limit for one copy would show.
#include <cstring>

#include "support/am_inbox.h"
#include "support/region.h"
#include "test/stress/sandbox.h"

namespace api_test {
namespace {

using Huge = TransportTest;

TEST_P(Huge, EveryByteArrivesByTagActiveMessagePutAndGet) {
  if (!long_run()) {
    GTEST_SKIP() << "needs over 8 GiB of memory; runs only with SLUICE_TEST_LONG=1";
  }
  constexpr int kSeconds = 300;
  const Pair pair(GetParam());
  AmInbox inbox(pair.receiver, 1);
  const Pages source(4 * kGiB + 4099);
  const Pages target(source.size());
  fill_pattern({source.data(), source.size()}, 1);
  const Window readable_side(pair, map_params(source.data(), source.size()));
  const Window writable_side(pair, map_params(target.data(), target.size()));

  for (const size_t size : {2 * kGiB + 4099, source.size()}) {
    const Data from(source.data(), size);
    const Data to(target.data(), size);
    const auto expect_moved = [&](const char* how, const Op& first, const Op& second) {
      ASSERT_EQ(first.wait(kSeconds), UCS_OK) << how;
      ASSERT_EQ(second.wait(kSeconds), UCS_OK) << how;
      EXPECT_TRUE(same(view(to.buffer, size), view(from.buffer, size))) << how;
      memset(to.buffer, 0, size);
    };
    const Op received = receive(pair.receiver, to, 1);
    expect_moved("tag", received, send(pair.ep, from, 1));
    EXPECT_EQ(received.length(), size);

    const Op sent = am_send(pair.ep, 1, {}, from);
    const AmMessage message = inbox.next();
    ASSERT_TRUE(message.rendezvous());
    EXPECT_EQ(message.length, size);
    expect_moved("active message", sent, am_fetch(pair.receiver, message.data, to));

    const Op written = put(pair.ep, from, writable_side.address(), writable_side.key);
    expect_moved("put", written, flush(pair.ep));
    const Op read = get(pair.ep, to, readable_side.address(), readable_side.key);
    expect_moved("get", read, flush(pair.ep));
  }
}

INSTANTIATE_TEST_SUITE_P(Api, Huge, every_transport(), transport_suffix);

}  // namespace
}  // namespace api_test
