// Several threads on one worker, and a worker for each thread. These suites are meant for ThreadSanitizer too.
// That a worker for each thread is as fast as a process, and that waiters give up a shared core, are matters of time,
// and so are left to the benchmarks.
#include <deque>
#include <mutex>

#include "support/am_inbox.h"
#include "support/listener.h"
#include "support/region.h"
#include "support/sleep.h"

namespace api_test {
namespace {

constexpr size_t kThreads = 4;

// Keeps this thread's workers going until every thread has come here.
void meet(std::atomic<size_t>& arrived, size_t everyone) {
  ++arrived;
  progress_until([&] { return arrived >= everyone; });
}

size_t message_size(size_t round) { return round % 16 == 0 ? 300'000 : round % 100; }

class SharedWorkerThreads : public TransportTest {
 protected:
  void run(const std::function<void(size_t)>& body) const {
    in_threads(kThreads, [&](size_t thread) {
      const Driving both{pair_.sender, pair_.receiver};
      body(thread);
    });
  }

  void exchange(ucp_ep_h ep, size_t size, ucp_tag_t tag) const {
    const Bytes source = pattern(size, tag);
    const Op sent = send(ep, source, tag);
    expect_pattern(pair_.receiver, size, tag);
    sent.finish();
  }

  const Pair pair_{Config(GetParam()).with_threads(UCS_THREAD_MODE_MULTI)};
};

TEST_P(SharedWorkerThreads, SendAndReceiveOnOneEndpoint) {
  ASSERT_EQ(pair_.sender.query(UCP_WORKER_ATTR_FIELD_THREAD_MODE).thread_mode, UCS_THREAD_MODE_MULTI);
  // Used by one thread first, in case the worker treats that as a special case.
  exchange(pair_.ep, 8, 0);
  run([&](size_t thread) {
    for (size_t round = 0; round < scaled(400); ++round) exchange(pair_.ep, message_size(round), thread << 32 | round);
  });
}

TEST_P(SharedWorkerThreads, EachProbedMessageGoesToOneThread) {
  const size_t count = scaled(2000);
  std::vector<std::atomic<int>> seen(count);
  std::atomic<size_t> taken = 0;
  run([&](size_t thread) {
    for (uint64_t i = thread; i < count; i += kThreads) send(pair_.ep, i, 1).finish();
    progress_until([&] {
      ucp_tag_recv_info_t info{};
      while (ucp_tag_message_h message = ucp_tag_probe_nb(pair_.receiver, 1, kExact, 1, &info)) {
        uint64_t index = 0;
        receive(pair_.receiver, index, message).finish();
        ++seen.at(index);
        ++taken;
      }
      return taken >= count;
    });
  });
  for (const auto& times : seen) ASSERT_EQ(times, 1);
}

TEST_P(SharedWorkerThreads, HandlersRunOneAtATimeAndMaySend) {
  AmInbox inbox(pair_.receiver, 1);
  Ops replies;  // Guarded by nothing but the worker.
  inbox.handler = [&](AmMessage& message) {
    replies.push_back(send(message.reply_ep, {}, message.header[0]));
    return UCS_OK;
  };
  run([&](size_t thread) {
    const Bytes header(1, thread);
    for (size_t round = 0; round < scaled(200); ++round) {
      am_send(pair_.ep, 1, header, {}, {.flags = UCP_AM_SEND_FLAG_REPLY}).finish();
      expect_pattern(pair_.sender, 0, thread);
    }
  });
  EXPECT_EQ(replies.size(), kThreads * scaled(200));
  finish(replies);
}

TEST_P(SharedWorkerThreads, EndpointsAndMappingsComeAndGo) {
  run([&](size_t thread) {
    for (uint64_t round = 1; round <= scaled(30); ++round) {
      Endpoint ep(pair_.sender, pair_.receiver.address());
      exchange(ep, message_size(round), thread);
      {
        const Region region(pair_.receiver, allocation(4096));
        const RemoteKey key(ep, region.packed_key());
        put(ep, round, region.address(), key).finish();
        flush(ep).finish();
        uint64_t landed = 0;
        get(ep, landed, region.address(), key).finish();
        EXPECT_EQ(landed, round);
      }
      close(ep).finish();
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Api, SharedWorkerThreads, every_transport(), transport_suffix);

class WorkerPerThread : public TransportTest {
 protected:
  WorkerPerThread() {
    const Context context = make_context(config_);
    for (size_t i = 0; i < kThreads; ++i) addresses_.push_back(workers_.emplace_back(config_, context).address());
  }

  // Each thread takes over one worker, and connects it to the one that `target` names.
  void run(size_t (*target)(size_t), const std::function<void(const Worker&, const Endpoint&)>& body) const {
    std::atomic<size_t> finished = 0;
    in_threads(kThreads, [&](size_t thread) {
      const Driving mine{workers_[thread]};
      const Endpoint ep(workers_[thread], addresses_[target(thread)]);
      body(workers_[thread], ep);
      meet(finished, kThreads);
    });
  }

  static size_t neighbour(size_t thread) { return (thread + 1) % kThreads; }

  const Config config_ = Config(GetParam()).with_threads(UCS_THREAD_MODE_SERIALIZED).with_wakeup();
  std::deque<Worker> workers_;
  std::vector<Bytes> addresses_;
};

TEST_P(WorkerPerThread, MessagesGoRoundARingOfSleepers) {
  run(neighbour, [](const Worker& worker, const Endpoint& ep) {
    for (size_t round = 0; round < scaled(300); ++round) {
      const Bytes source = pattern(message_size(round), round);
      Bytes landed(source.size());
      const Op received = receive(worker, landed, round);
      const Op sent = send(ep, source, round);
      sleep_until({worker}, [&] { return sent.done() && received.done(); });
      ASSERT_TRUE(same(landed, source));
    }
  });
}

TEST_P(WorkerPerThread, AtomicsFromAllSidesAndTheOwnersCpuAddUp) {
  uint64_t heap_word = 0;
  for (const ucp_mem_map_params_t& params : {allocation(8), existing(heap_word)}) {
    const Region counter(workers_[0], params);
    const Bytes packed = counter.packed_key();
    counter.word() = 0;
    const size_t rounds = scaled(300);
    run([](size_t thread) -> size_t { return thread == 0 ? 1 : 0; },
        [&](const Worker&, const Endpoint& ep) {
          const RemoteKey key(ep, packed);
          const uint64_t one = 1;
          uint64_t fetched = 0;
          for (size_t round = 0; round < rounds; ++round) {
            atomic(ep, UCP_ATOMIC_OP_ADD, one, counter.address(), key, &fetched).finish();
            std::atomic_ref(counter.word()) += 1;
          }
        });
    EXPECT_EQ(counter.word(), 2 * kThreads * rounds);
  }
}

TEST_P(WorkerPerThread, WorkersComeAndGoOnASharedContext) {
  const Context context = make_context(config_);
  in_threads(kThreads, [&](size_t) {
    for (size_t round = 0; round < scaled(5); ++round) {
      const Worker sender(config_, context);
      const Worker receiver(config_, context);
      expect_delivery(Endpoint(sender, receiver.address()), receiver, message_size(round));
    }
  });
}

TEST_P(WorkerPerThread, SerializedWorkerPassesBetweenThreads) {
  const Endpoint ep(workers_[0], addresses_[1]);
  std::mutex turn;
  in_threads(kThreads, [&](size_t) {
    const Driving both{workers_[0], workers_[1]};
    for (size_t round = 0; round < scaled(40); ++round) {
      const std::lock_guard lock(turn);
      expect_delivery(ep, workers_[1], message_size(round));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Api, WorkerPerThread, transports_between_workers(), transport_suffix);

// The waiting calls have no time limit, so the other thread signals until the waiter is out, whatever happens.
class WaitingThread : public TransportTest {
 protected:
  void run(const Condition& satisfied, const std::function<void()>& wait, const std::function<void()>& wake) const {
    std::atomic<bool> out = false;
    std::atomic<bool> abandon = false;
    in_threads(2, [&](size_t thread) {
      if (thread == 0) {
        while (!abandon && !satisfied()) {
          if (ucp_worker_progress(pair_.receiver) == 0) wait();
        }
        out = true;
        return;
      }
      const Driving sender_only{pair_.sender};
      report_exceptions([&] {
        settle();
        wake();
        progress_until([&] { return out.load(); });
      });
      abandon = true;
      while (!out) ucp_worker_signal(pair_.receiver);
    });
  }

  void wait_for_event() const { EXPECT_EQ(ucp_worker_wait(pair_.receiver), UCS_OK); }

  const Pair pair_{Config(GetParam()).with_threads(UCS_THREAD_MODE_MULTI).with_wakeup()};
};

TEST_P(WaitingThread, IsWokenByAMessage) {
  run([&] { return is_queued(pair_.receiver, 1); }, [&] { wait_for_event(); }, [&] { send_pattern(pair_.ep, 8, 1); });
  expect_pattern(pair_.receiver, 8, 1);
}

TEST_P(WaitingThread, IsWokenByASignalEvenIfItCameFirst) {
  std::atomic<bool> told = false;
  const auto tell = [&] {
    told = true;
    EXPECT_EQ(ucp_worker_signal(pair_.receiver), UCS_OK);
  };
  run([&] { return told.load(); }, [&] { wait_for_event(); }, tell);

  bool waited = false;
  const auto signal_then_wait = [&] {
    tell();
    wait_for_event();
    waited = true;
  };
  run([&] { return waited; }, signal_then_wait, [] {});
}

TEST_P(WaitingThread, SeesAnAtomicThatItWaitsForInMemory) {
  const Window window(pair_, allocation(8));
  window.word() = 0;
  const uint64_t one = 1;
  run([&] { return std::atomic_ref(window.word()) == 1; }, [&] { ucp_worker_wait_mem(pair_.receiver, &window.word()); },
      [&] { atomic(pair_.ep, UCP_ATOMIC_OP_ADD, one, window.address(), window.key).finish(); });
  flush(pair_.ep).finish();
}

INSTANTIATE_TEST_SUITE_P(Api, WaitingThread, transports_between_workers(), transport_suffix);

// As Arrow Flight does.
TEST(ListenerThreads, RequestIsAcceptedOnAnotherWorkerAndThread) {
  for (const Transport transport : {Transport::kTcp, Transport::kAll}) {
    const Config config = Config(transport).with_threads(UCS_THREAD_MODE_SERIALIZED).with_errors();
    const Context context = make_context(config);
    const Worker listening(config, context);
    Listener listener(listening);
    std::atomic<ucp_conn_request_h> request = nullptr;
    listener.handler = [&](ucp_conn_request_h arrived) { request = arrived; };
    std::atomic<size_t> finished = 0;
    in_threads(3, [&](size_t thread) {
      if (thread == 0) {
        const Driving mine{listening};
        meet(finished, 3);
        return;
      }
      const Worker worker(config, context);
      if (thread == 1) progress_until([&] { return request != nullptr; });
      const Endpoint ep(worker, thread == 1 ? accepting(request) : to_server(listener.address));
      expect_delivery(ep, worker, kMiB);  // Each side receives what the other sent.
      meet(finished, 3);
    });
  }
}

}  // namespace
}  // namespace api_test
