// A pass is a run of iterations that both sides go through together: the warm-up, the timed run or the verified one.
//
// Each kind of operation has a driver, which lives for one pass:
//   send()      starts one operation, waiting first if the window is full
//   receive()   does the server's part of one, if it has any
//   received()  waits until everything that receive() was called for has arrived
//   sent()      waits until everything that send() started has completed
#pragma once

#include "tools/perftest/link.h"
#include "tools/perftest/meter.h"

namespace tools::perftest {

struct Pass {
  Link& link;
  const Params& params;
  Role role;
  uint64_t iterations;
  const Payload* payload = nullptr;  // Set when verifying.
  unsigned stride = 1;
  double rank = 50;
  Meter::Listener listener = {};

  // Runs `loop(meter)` from the moment that both sides are ready.
  Figures time(auto loop) const {
    const bool round_trips = params.test->pattern == Pattern::kPingPong && role.client != role.server;
    link.meet();
    Meter meter(round_trips ? 2 : 1, stride, rank, listener);
    loop(meter);
    return meter.finish();
  }
};

Figures run_messages(const Pass& pass);
Figures run_one_sided(const Pass& pass);

template <typename Driver>
Figures ping_pong(const Pass& pass, Driver& driver) {
  const auto receive = [&] {
    driver.receive();
    driver.received();
  };
  return pass.time([&](Meter& meter) {
    for (uint64_t i = 0; i < pass.iterations; ++i) {
      if (pass.role.client) {
        driver.send();
        meter.tick();  // While the message is on its way, reading the clock delays nothing.
        receive();
      } else {
        receive();
        driver.send();
      }
    }
    driver.sent();
  });
}

}  // namespace tools::perftest
