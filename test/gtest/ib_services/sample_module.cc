// A module with two transports whose lanes never connect, and say so only later. Their device busy0 cannot be opened.
#include <array>

#include "ucs/async/timer.h"
#include "ucs/log/log.h"
#include "ucs/util/error.h"
#include "uct/module.h"

namespace {

class HopelessLane final : public uct::Lane {
 public:
  HopelessLane(uct::Host& host, const uct::LaneTraits& traits)
      : Lane(traits), timer_(std::in_place, host.reactor().poller(), [this] { give_in(); }) {
    timer_->start(std::chrono::milliseconds(1));
  }

  bool send(uct::Kind /*kind*/, uint64_t /*word*/, ucs::Bytes /*payload*/) override { return false; }
  std::byte* reserve(size_t /*size*/) override { return nullptr; }
  void commit(uct::Kind /*kind*/, uint64_t /*word*/, size_t /*size*/) override {}
  ucs_status_t flush(uct::FlushMode /*mode*/, uct::Completion& /*completion*/) override {
    timer_.reset();
    return UCS_OK;
  }
  ucs_status_t pending_add(uct::Pending& pending) override {
    enqueue(pending);
    return UCS_OK;
  }

 private:
  void give_in() { owner().on_failure(UCS_ERR_UNREACHABLE, "it is only a sample"); }

  std::optional<ucs::Timer> timer_;
};

class SampleTransport final : public uct::Transport {
 public:
  SampleTransport(uct::Host& host, const char* name)
      : host_(host), traits_{name, "sample0", uct::kLeastMaxRecord, uct::kLeastMaxRecord, 8192, false, false, 1, 1} {}

  const uct::LaneTraits& traits() const override { return traits_; }
  std::vector<std::byte> address() const override { return {std::byte{1}}; }
  std::string obstacle(uint64_t /*peer*/, ucs::Bytes /*address*/) const override { return {}; }
  std::unique_ptr<uct::Lane> connect(uct::WorkerId /*peer*/, uint64_t /*pair*/, ucs::Bytes /*address*/) override {
    return std::make_unique<HopelessLane>(host_, traits_);
  }
  unsigned progress() override { return 0; }
  bool arm() override { return true; }

 private:
  uct::Host& host_;
  uct::LaneTraits traits_;
};

std::vector<std::string> sample_devices(const ucs::Settings& settings) {
  ucs::log::info("the sample module is in generation {}", ucs::fork_generation());
  return {settings.net_devices.allows("sample0") ? "sample0" : "busy0"};
}

constexpr std::array kSampleNames{"rc", "ud"};

template <size_t kIndex>
std::unique_ptr<uct::Transport> open_sample(uct::Host& host, const std::vector<std::string>& devices) {
  if (devices.front() == "busy0") throw ucs::Error(UCS_ERR_BUSY, "busy0 is in use");
  return std::make_unique<SampleTransport>(host, kSampleNames[kIndex]);
}

}  // namespace

const uct::Module* sluice_module() {
  static const uct::Component rc{kSampleNames[0], {"ib"}, {}, sample_devices, open_sample<0>};
  static const uct::Component ud{kSampleNames[1], {"ib"}, {}, sample_devices, open_sample<1>};
  static constexpr std::array kComponents{&rc, &ud};
  static const uct::Module module{.components = kComponents};
  return &module;
}
