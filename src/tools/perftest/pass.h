// A pass is a run of iterations that both sides go through together: the warm-up, the timed run or the verified one.
//
// Each kind of operation has a driver, which lives for one pass:
//   send()      starts one operation, waiting first if the window is full
//   receive()   does the server's part of one, if it has any
//   received()  waits until everything that receive() was called for has arrived
//   sent()      waits until everything that send() started has completed
#pragma once

#include "tools/perftest/link.h"

namespace tools::perftest {

struct Pass {
  Link& link;
  const Params& params;
  Role role;
  uint64_t iterations;
  const Payload* payload = nullptr;  // Set when verifying.
  unsigned stride = 1;
  std::vector<double> ranks = {50};
  Meter::Listener listener = {};

  // Runs `loop(meter)` from the moment that both sides are ready.
  Figures time(auto loop) const {
    const bool round_trips = params.test->pattern == Pattern::kPingPong && role.client != role.server;
    link.meet();
    Meter meter(round_trips ? 2 : 1, stride, ranks, listener);
    loop(meter);
    return meter.finish();
  }
};

template <typename Driver>
Figures ping_pong(const Pass& pass) {
  Driver driver(pass);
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

// The clock runs until the server says that everything has arrived, so that data left in queues does not count.
template <typename Driver>
Figures stream_of_messages(const Pass& pass) {
  Driver driver(pass);
  return pass.time([&](Meter& meter) {
    for (uint64_t i = 0; i < pass.iterations; ++i) {
      if (pass.role.client) {
        driver.send();
        meter.tick();
      }
      if (pass.role.server) {
        driver.receive();
      }
    }
    driver.received();
    driver.sent();
    if (pass.role.server) {
      pass.link.notify();
    }
    if (pass.role.client) {
      pass.link.await();
    }
  });
}

template <typename Driver>
Figures run_two_sided(const Pass& pass) {
  return pass.params.test->pattern == Pattern::kPingPong ? ping_pong<Driver>(pass) : stream_of_messages<Driver>(pass);
}

}  // namespace tools::perftest
