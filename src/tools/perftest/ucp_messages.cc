// The drivers of UCP's two-sided tests: tags, streams and active messages.
#include <deque>

#include "tools/perftest/pass.h"
#include "tools/perftest/window.h"

namespace tools::perftest {
namespace {

// What the three have in common: a window in each direction, and filling and checking slots.
class Messages {
 public:
  explicit Messages(const Pass& pass)
      : link_(static_cast<UcpLink&>(pass.link)),
        params_(pass.params),
        payload_(pass.payload),
        size_(params_.size()),
        sends_(link_, params_.window, "send"),
        receives_(link_, params_.window, "receive") {}

  void sent() { sends_.drain(); }
  void received() {
    receives_.drain([this](size_t slot, uint64_t sequence) { verify(slot, sequence); });
  }

 protected:
  // `post(buffer, count, param)` makes the UCP call.
  void post_send(auto post) {
    sends_.add([&](size_t slot, uint64_t sequence) {
      if (payload_ != nullptr) {
        link_.outgoing().store(slot, payload_->message(sequence, size_));
      }
      return call(post, link_.outgoing(), slot);
    });
  }

  void post_receive(auto post) {
    receives_.add([&](size_t slot, uint64_t /*sequence*/) { return call(post, link_.incoming(), slot); },
                  [this](size_t slot, uint64_t sequence) { verify(slot, sequence); });
  }

  // Accounts for a message that needed no receive, so that later ones keep their numbers.
  void skip_receive() {
    received();
    ++skipped_;
  }

  UcpLink& link() const { return link_; }
  const Params& params() const { return params_; }
  const Payload* payload() const { return payload_; }
  size_t size() const { return size_; }

 private:
  ucs_status_ptr_t call(auto post, Buffer& buffer, size_t slot) const {
    return post(buffer.argument(payload_ != nullptr ? slot : 0), buffer.count(), buffer.param());
  }

  void verify(size_t slot, uint64_t sequence) const {
    if (payload_ != nullptr) {
      link_.incoming().verify(slot, *payload_, sequence + skipped_);
    }
  }

  UcpLink& link_;
  const Params& params_;
  const Payload* payload_;
  size_t size_;
  Window sends_;
  Window receives_;
  uint64_t skipped_ = 0;
};

class Tags : public Messages {
 public:
  using Messages::Messages;

  void send() {
    post_send([this](void* buffer, size_t count, const ucp_request_param_t& param) {
      return send_(link().endpoint(), buffer, count, kTag, &param);
    });
  }

  void receive() {
    post_receive([this](void* buffer, size_t count, const ucp_request_param_t& param) {
      return params().probe ? ucp_tag_msg_recv_nbx(link().worker(), buffer, count, probe(), &param)
                            : ucp_tag_recv_nbx(link().worker(), buffer, count, kTag, mask_, &param);
    });
  }

 private:
  static constexpr ucp_tag_t kTag = 1;

  ucp_tag_message_h probe() {
    ucp_tag_message_h message = nullptr;
    ucp_tag_recv_info_t info{};
    link().wait_until([&] { return (message = ucp_tag_probe_nb(link().worker(), kTag, mask_, 1, &info)) != nullptr; });
    return message;
  }

  decltype(&ucp_tag_send_nbx) send_ =
      params().test->operation == Operation::kTagSync ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx;
  // A wildcard never takes a notification, because the pass's own messages all come before the next one.
  ucp_tag_t mask_ = params().wildcard ? 0 : ~ucp_tag_t{0};
};

class Stream : public Messages {
 public:
  using Messages::Messages;

  void send() {
    post_send([this](void* buffer, size_t count, const ucp_request_param_t& param) {
      return ucp_stream_send_nbx(link().endpoint(), buffer, count, &param);
    });
  }

  void receive() {
    if (params().stream_in_place) {
      wanted_ += size();
      link().wait_until([this] { return read_in_place(); });
      return;
    }
    post_receive([this](void* buffer, size_t count, ucp_request_param_t param) {
      param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
      param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
      size_t length = 0;
      return ucp_stream_recv_nbx(link().endpoint(), buffer, count, &length, &param);
    });
  }

 private:
  // Takes what has arrived, in pieces that need not end where messages do. Returns whether that is enough.
  bool read_in_place() {
    while (position_ < wanted_) {
      size_t length = 0;
      void* data = ucp_stream_recv_data_nb(link().endpoint(), &length);
      if (!UCS_PTR_IS_PTR(data)) {
        check(UCS_PTR_RAW_STATUS(data), "receive");
        return false;
      }
      for (size_t done = 0; payload() != nullptr && done < length;) {
        const size_t offset = (position_ + done) % size();
        const Bytes part(static_cast<const std::byte*>(data) + done, std::min(length - done, size() - offset));
        payload()->verify((position_ + done) / size(), offset, part);
        done += part.size();
      }
      position_ += length;
      ucp_stream_data_release(link().endpoint(), data);
    }
    return true;
  }

  uint64_t position_ = 0;
  uint64_t wanted_ = 0;
};

// An eager message is dealt with in the handler. One sent by rendezvous waits there for room in the window.
class ActiveMessages : public Messages {
 public:
  explicit ActiveMessages(const Pass& pass) : Messages(pass) {
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER;
    check(ucp_worker_query(link().worker(), &attr), "query the worker");
    if (params().am_header_size > attr.max_am_header) {
      fail("-H: the longest active-message header is " + std::to_string(attr.max_am_header) + " bytes");
    }
    header_.resize(params().am_header_size);
    if (payload() != nullptr) {
      std::copy_n(payload()->message(0, header_.size()).begin(), header_.size(), header_.begin());
    }
    set_handler(on_message);
  }

  ActiveMessages(const ActiveMessages&) = delete;
  ~ActiveMessages() { set_handler(nullptr); }

  void send() {
    post_send([this](void* buffer, size_t count, const ucp_request_param_t& param) {
      return ucp_am_send_nbx(link().endpoint(), kId, header_.data(), header_.size(), buffer, count, &param);
    });
  }

  void receive() {
    link().wait_until([this] { return arrived_ > taken_; });
    const uint64_t sequence = taken_++;
    if (waiting_.empty() || waiting_.front().sequence != sequence) {
      skip_receive();
      return;
    }
    void* descriptor = waiting_.front().descriptor;
    waiting_.pop_front();
    post_receive([&](void* buffer, size_t count, const ucp_request_param_t& param) {
      return ucp_am_recv_data_nbx(link().worker(), descriptor, buffer, count, &param);
    });
  }

 private:
  static constexpr unsigned kId = 1;

  struct Arrival {
    uint64_t sequence;
    void* descriptor;
  };

  void set_handler(ucp_am_recv_callback_t handler) {
    const ucp_am_handler_param_t param{UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                                           UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                       kId, UCP_AM_FLAG_WHOLE_MSG, handler, this};
    check(ucp_worker_set_am_recv_handler(link().worker(), &param), "set the active-message handler");
  }

  static ucs_status_t on_message(void* self, const void* header, size_t header_length, void* data, size_t length,
                                 const ucp_am_recv_param_t* param) noexcept {
    return static_cast<ActiveMessages*>(self)->handle({static_cast<const std::byte*>(header), header_length}, data,
                                                      length, (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0);
  }

  ucs_status_t handle(Bytes header, void* data, size_t length, bool rendezvous) {
    const uint64_t sequence = arrived_++;
    if (length != size()) [[unlikely]] {
      verify_value("the length", sequence, length, size());
    }
    if (payload() != nullptr) {
      verify_value("the header length", sequence, header.size(), header_.size());
      payload()->verify(0, 0, header);
    }
    if (rendezvous) {
      waiting_.push_back({sequence, data});
      return UCS_INPROGRESS;
    }
    const Bytes message(static_cast<const std::byte*>(data), length);
    if (payload() != nullptr) {
      payload()->verify(sequence, 0, message);
    } else if (params().am_copy) {
      link().incoming().store(0, message);
    }
    return UCS_OK;
  }

  std::vector<std::byte> header_;
  std::deque<Arrival> waiting_;
  uint64_t arrived_ = 0;
  uint64_t taken_ = 0;
};

}  // namespace

Figures run_ucp_messages(const Pass& pass) {
  switch (pass.params.test->operation) {
    case Operation::kAm:
      return run_two_sided<ActiveMessages>(pass);
    case Operation::kStream:
      return run_two_sided<Stream>(pass);
    default:
      return run_two_sided<Tags>(pass);
  }
}

}  // namespace tools::perftest
