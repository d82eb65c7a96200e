#include "uct/ib/rail.h"

#include "ucs/util/error.h"
#include "ucs/util/lasting_text.h"

namespace uct::ib {

Rail::Rail(size_t index, std::shared_ptr<Device> device, Port port)
    : index_(index),
      device_(std::move(device)),
      name_(ucs::lasting_text(fmt::format("{}:{}", device_->name(), port.number))),
      port_(std::move(port)),
      events_(made(ibv_create_comp_channel(device_->context()), "cannot create a completion channel")),
      chunks_(*device_),
      datagrams_(*device_, port_, events_.get()),
      device_events_seen_(device_->event_count()) {
  port_.address.datagram_pair = datagrams_.number();
  make_nonblocking(event_descriptor());
  arm(false);
}

void Rail::take_events() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (ibv_get_cq_event(events_.get(), &queue, &context) == 0) ibv_ack_cq_events(queue, 1);
}

// Stray datagrams must not fill a queue that nobody polls.
void Rail::arm(bool for_all) {
  ibv_req_notify_cq(datagrams_.completions(), for_all || ud_lanes == 0 ? 0 : 1);
  if (channels_) ibv_req_notify_cq(channels_->completions(), for_all ? 0 : 1);
}

bool Rail::check_device() {
  if (const uint64_t count = device_->event_count(); std::exchange(device_events_seen_, count) == count) return false;
  ibv_port_attr facts{};
  is_up_ = !device_->is_dead() && ibv_query_port(device_->context(), port_.number, &facts) == 0 &&
           facts.state == IBV_PORT_ACTIVE;
  return true;
}

}  // namespace uct::ib
