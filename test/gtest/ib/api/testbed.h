// The RDMA ports under the interface tests: the test device's, or real ones. Ports 2k and 2k+1 are joined.
#pragma once

#include "ib/real_devices.h"
#include "ucp/support/worker.h"

namespace api_test {

using test_verbs::port_name;

// Packets that have left the port. The test device counts a whole request as one.
uint64_t packets_sent(size_t port);
// Bytes that have crossed the link between ports 2k and 2k+1, both ways.
uint64_t bytes_on_rail(size_t rail);

// Takes a port's link down for as long as it lives.
class CutLink : Pinned {
 public:
  // Real links are touched only if SLUICE_TEST_OWN_LINKS says that nothing else uses them.
  static bool is_possible() { return !test_verbs::on_real_devices() || getenv("SLUICE_TEST_OWN_LINKS") != nullptr; }
  explicit CutLink(size_t port);
  ~CutLink();

 private:
  size_t port_;
};

// Unless a test has installed its own, this gives it four test devices, until it ends.
void use_rdma();

}  // namespace api_test
