#include "tools/sluice/trial.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "tools/common/channel.h"
#include "tools/common/handles.h"
#include "ucs/config/value.h"

namespace tools {
namespace {

// Large enough for a rendezvous on every transport.
constexpr size_t kTrialSize = size_t{1} << 20;
// With wakeup, a receiver on shared memory always tries the cross-process copy, instead of choosing its way.
constexpr uint64_t kTrialFeatures = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP;
constexpr ucp_request_param_t kNoOptions{};

std::vector<Setting> settings_for(const uct::Resource& resource) {
  std::vector<Setting> settings{{"TLS", resource.transport}};
  try {
    ucs::value::parse_transports(resource.transport);
  } catch (const ucs::value::BadValue&) {
    settings.front().value = "^sm,ib,tcp";  // UCX_TLS cannot name a third party's.
  }
  if (resource.device != "memory") settings.push_back({"NET_DEVICES", resource.device});
  return settings;
}

// No two sizes have the same bytes, and none has a short period.
std::string trial_bytes(size_t size) {
  std::string bytes(size, '\0');
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>((i + size) * 2654435761U >> 16);
  return bytes;
}

// Both do the same. Without a channel, it is its own peer. Nothing is released, as the process ends with the trial.
class TrialSide {
 public:
  TrialSide(const uct::Resource& resource, Channel* channel)
      : resource_(resource),
        channel_(channel),
        context_(make_context(kTrialFeatures, settings_for(resource)).release()),
        worker_(make_worker(context_).release()) {}

  void run() {
    connect();
    for (const size_t size : {size_t{8}, size_t{20'000}, kTrialSize}) swap_messages(size);
    access_memory();
    if (const std::string used = transports_of(endpoint_); !used.starts_with(resource_.transport + '/')) {
      fail(fmt::format("the traffic went over {} instead", used));
    }
    if (channel_ != nullptr) channel_->barrier([this] { ucp_worker_progress(worker_); });
  }

 private:
  void connect() {
    ucp_mem_h memory = allocate(context_, kTrialSize);
    Words card{address_of(worker_), key_of(context_, memory),
               std::to_string(reinterpret_cast<uintptr_t>(start_of(memory)))};
    if (channel_ != nullptr) {
      channel_->send(card);
      card = channel_->receive();
    }
    endpoint_ = connect_to(worker_, card.at(0));
    check(ucp_ep_rkey_unpack(endpoint_, card.at(1).data(), &key_), "unpack the peer's key");
    far_address_ = std::stoull(card.at(2));
  }

  void swap_messages(size_t size) {
    const std::string sent = trial_bytes(size);
    std::string received(size, '\0');
    void* receive = ucp_tag_recv_nbx(worker_, received.data(), size, size, ~ucp_tag_t{0}, &kNoOptions);
    complete(worker_, ucp_tag_send_nbx(endpoint_, sent.data(), size, size, &kNoOptions), "send");
    complete(worker_, receive, "receive");
    if (received != trial_bytes(size)) fail(fmt::format("a message of {} bytes arrived damaged", size));
  }

  // Puts, adds nothing to the first word, and gets it all back.
  void access_memory() {
    const std::string written = trial_bytes(kTrialSize);
    complete(worker_, ucp_put_nbx(endpoint_, written.data(), kTrialSize, far_address_, key_, &kNoOptions), "put");
    complete(worker_, ucp_ep_flush_nbx(endpoint_, &kNoOptions), "flush");
    const uint64_t zero = 0;
    uint64_t first = 0;
    ucp_request_param_t fetch{};
    fetch.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    fetch.datatype = ucp_dt_make_contig(sizeof(first));
    fetch.reply_buffer = &first;
    complete(worker_, ucp_atomic_op_nbx(endpoint_, UCP_ATOMIC_OP_ADD, &zero, 1, far_address_, key_, &fetch), "add");
    std::string read(kTrialSize, '\0');
    complete(worker_, ucp_get_nbx(endpoint_, read.data(), kTrialSize, far_address_, key_, &kNoOptions), "get");
    if (read != written || first != ucs::load<uint64_t>(written.data())) fail("a put, get or atomic gave wrong data");
  }

  const uct::Resource& resource_;
  Channel* channel_;
  ucp_context_h context_;
  ucp_worker_h worker_;
  ucp_ep_h endpoint_ = nullptr;
  ucp_rkey_h key_ = nullptr;
  uint64_t far_address_ = 0;
};

}  // namespace

void try_transport(const uct::Resource& resource) {
  if (resource.transport == "self") {
    TrialSide(resource, nullptr).run();
  } else if (resource.device == "memory") {
    // What one process may do to another is the point here.
    Partner partner = fork_partner("the second process");
    TrialSide(resource, &partner.channel).run();
    if (partner.child != 0) partner.join();
  } else {
    const auto side = [&](int socket) {
      Channel channel(ucs::Descriptor(socket), "the second thread");
      TrialSide(resource, &channel).run();
    };
    const std::array<int, 2> sockets = socket_pair();
    std::thread second(side, sockets[1]);
    side(sockets[0]);
    second.join();
  }
  _exit(EXIT_SUCCESS);
}

}  // namespace tools
