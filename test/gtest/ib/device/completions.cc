// Completion queues and channels, and asynchronous events.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "ib/device/objects.h"

namespace test_verbs {

template <typename Event>
EventQueue<Event>::EventQueue() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) {}

template <typename Event>
EventQueue<Event>::~EventQueue() {
  if (descriptor_ >= 0) close(descriptor_);
}

template <typename Event>
void EventQueue<Event>::push(const Event& event, Object* about) {
  events_.emplace_back(event, about);
  eventfd_write(descriptor_, 1);
}

template <typename Event>
std::optional<Event> EventQueue<Event>::take(std::unique_lock<std::mutex>& lock) {
  while (events_.empty()) {
    if ((fcntl(descriptor_, F_GETFL) & O_NONBLOCK) != 0) {
      errno = EAGAIN;
      return std::nullopt;
    }
    lock.unlock();
    pollfd readable{descriptor_, POLLIN, 0};
    poll(&readable, 1, -1);
    lock.lock();
  }
  const auto [event, about] = events_.front();
  events_.pop_front();
  eventfd_t one;
  eventfd_read(descriptor_, &one);
  if (about != nullptr) {
    ++about->unacknowledged;
    about->event_taker = std::this_thread::get_id();
  }
  return event;
}

template <typename Event>
void EventQueue<Event>::forget(const Object* about) {
  eventfd_t one;
  for (size_t count = std::erase_if(events_, [&](const auto& item) { return item.second == about; }); count > 0;
       --count) {
    eventfd_read(descriptor_, &one);
  }
}

template class EventQueue<ibv_async_event>;
template class EventQueue<ibv_cq*>;

namespace {

void acknowledge(const void* handle, unsigned count) {
  Object& object = live_object(handle);
  if (count > object.unacknowledged) breach("more events acknowledged than taken");
  object.unacknowledged -= std::min(count, object.unacknowledged);
}

}  // namespace

void raise(ibv_context* context, ibv_async_event event, Object* about) {
  static_cast<Context*>(context)->events.push(event, about);
}

void await_acknowledgements(std::unique_lock<std::mutex>& lock, const Object& object) {
  const auto deadline = Clock::now() + std::chrono::seconds(10);
  while (object.unacknowledged > 0 && object.event_taker != std::this_thread::get_id() && Clock::now() < deadline) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
}

void raise_on(Qp& qp, ibv_event_type type) { raise(qp.context, {{.qp = &qp}, type}, &qp); }

void complete(Cq& cq, const Cq::Entry& entry, bool solicited) {
  if (cq.ruined) return;
  if (cq.entries.size() == static_cast<size_t>(cq.cqe)) {
    breach("completion queue overrun");
    cq.ruined = true;
    return raise(cq.context, {{.cq = &cq}, IBV_EVENT_CQ_ERR}, &cq);
  }
  ibv_wc& completion = cq.entries.emplace_back(entry).completion;
  completion.qp_num = entry.qp->qp_num;
  if (completion.status != IBV_WC_SUCCESS) {
    // Only the identifier, the status and the queue pair are defined, so the rest misleads.
    completion.opcode = entry.retires != 0 ? IBV_WC_RECV : IBV_WC_SEND;
    completion.byte_len = completion.imm_data = completion.src_qp = 0xdeadbeef;
    solicited = true;
  }
  if (cq.armed == Cq::Armed::kAny || (cq.armed == Cq::Armed::kSolicited && solicited)) {
    cq.armed = Cq::Armed::kNo;
    static_cast<Channel*>(cq.channel)->events.push(&cq, &cq);
  }
}

void purge_completions(Qp& qp) {
  for (ibv_cq* cq : {qp.send_cq, qp.recv_cq}) {
    std::erase_if(static_cast<Cq*>(cq)->entries, [&](const Cq::Entry& entry) {
      if (entry.qp == &qp && entry.retires == 0) {
        --qp.receives().held;
        if (qp.srq != nullptr) ++qp.device->counters.lost_receives;
      }
      return entry.qp == &qp;
    });
  }
}

int poll_cq(ibv_cq* handle, int most, ibv_wc* completions) {
  const auto lock = lock_fabric();
  Cq& cq = live<Cq>(handle);
  run();
  int count = 0;
  for (; count < most && !cq.entries.empty(); cq.entries.pop_front()) {
    const Cq::Entry& entry = cq.entries.front();
    completions[count++] = entry.completion;
    if (entry.retires != 0) {
      entry.qp->retired = entry.retires;
    } else {
      --entry.qp->receives().held;
    }
  }
  return count;
}

int req_notify_cq(ibv_cq* handle, int solicited_only) {
  const auto lock = lock_fabric();
  Cq& cq = live<Cq>(handle);
  if (cq.channel == nullptr) return breach("a completion queue without a channel was armed");
  // What completes just before arming raises no event.
  run(true);
  cq.armed = std::max(cq.armed, solicited_only != 0 ? Cq::Armed::kSolicited : Cq::Armed::kAny);
  return 0;
}

}  // namespace test_verbs

using namespace test_verbs;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const auto lock = lock_fabric();
  auto channel = std::make_unique<Channel>();
  if (channel->events.descriptor() < 0) return nullptr;
  channel->context = context;
  channel->fd = channel->events.descriptor();
  enrol(static_cast<ibv_comp_channel*>(channel.get()), *channel, "completion channel", {&live<Context>(context)});
  return channel.release();
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const auto lock = lock_fabric();
  return destroy(channel);
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel, int comp_vector) {
  const auto lock = lock_fabric();
  if (cqe < 1 || cqe > kMaxCqDepth || comp_vector != 0 || (channel != nullptr && channel->context != context)) {
    breach("a completion queue is beyond the device's limits, or has another context's channel");
    return nullptr;
  }
  std::vector<Object*> parents = {&live<Context>(context)};
  if (channel != nullptr) parents.push_back(&live<Channel>(channel));
  auto* cq = new Cq();
  cq->context = context;
  cq->channel = channel;
  cq->cq_context = cq_context;
  cq->cqe = cqe;
  enrol(static_cast<ibv_cq*>(cq), *cq, "completion queue", parents);
  return cq;
}

int ibv_destroy_cq(ibv_cq* cq) {
  auto lock = lock_fabric();
  const Cq& queue = live<Cq>(cq);
  await_acknowledgements(lock, queue);
  if (cq->channel != nullptr) live<Channel>(cq->channel).events.forget(&queue);
  return destroy(cq);
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  auto lock = lock_fabric();
  const auto event = live<Channel>(channel).events.take(lock);
  if (!event) return -1;
  *cq = *event;
  *cq_context = (*event)->cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  const auto lock = lock_fabric();
  acknowledge(cq, nevents);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  auto lock = lock_fabric();
  const auto taken = live<Context>(context).events.take(lock);
  if (!taken) return -1;
  *event = *taken;
  return 0;
}

void ibv_ack_async_event(ibv_async_event* event) {
  const auto lock = lock_fabric();
  switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
      return acknowledge(event->element.cq, 1);
    case IBV_EVENT_SRQ_ERR:
      return acknowledge(event->element.srq, 1);
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return acknowledge(event->element.qp, 1);
    default:
      return;
  }
}
