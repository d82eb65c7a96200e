// Two real RC or UD transports talk over the test verbs device, and the input damages what they send: handshakes,
// goodbyes, acknowledgements, credits and records. And the transports' address, which is only judged.
#include <infiniband/verbs.h>

#include <mutex>

#include "ib/device/fabric.h"
#include "target.h"
#include "test/stress/bare_host.h"
#include "uct/ib/components.h"

namespace fuzz {
namespace {

struct Damage {
  enum Kind : uint8_t { kFlip, kClear, kCut, kImmediate, kKinds };

  uint8_t send;  // Counted from the start of the input's conversation, over both sides.
  uint8_t kind;
  uint8_t offset;
  uint8_t bits;
};

// The service threads send too.
struct Tamperer {
  std::mutex mutex;
  std::vector<Damage> damages;
  uint8_t sends = 0;
  decltype(ibv_context_ops::post_send) post = nullptr;
};

Tamperer& tamperer() {
  static auto* const only = new Tamperer;
  return *only;
}

void apply(const Damage& damage, ibv_send_wr& request) {
  if (damage.kind % Damage::kKinds == Damage::kImmediate)
    request.imm_data ^= uint32_t{damage.bits} << damage.offset % 25;
  size_t offset = damage.offset;
  for (ibv_sge& part : std::span(request.sg_list, request.num_sge)) {
    if (offset >= part.length) {
      offset -= part.length;
      continue;
    }
    auto* const byte = reinterpret_cast<uint8_t*>(part.addr) + offset;
    if (damage.kind % Damage::kKinds == Damage::kFlip) *byte ^= damage.bits;
    if (damage.kind % Damage::kKinds == Damage::kClear)
      std::memset(byte, damage.bits, std::min<size_t>(4, part.length - offset));
    if (damage.kind % Damage::kKinds == Damage::kCut) part.length = offset + 1;
    return;
  }
}

int post_damaged(ibv_qp* pair, ibv_send_wr* list, ibv_send_wr** refused) {
  const std::lock_guard held(tamperer().mutex);
  for (; list != nullptr; list = list->next) {
    ibv_send_wr request = *list;
    std::vector<ibv_sge> parts(request.sg_list, request.sg_list + request.num_sge);
    request.sg_list = parts.data();
    request.next = nullptr;
    if (request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_SEND_WITH_IMM) {
      for (const Damage& damage : tamperer().damages) {
        if (damage.send == tamperer().sends) apply(damage, request);
      }
      ++tamperer().sends;
    }
    if (const int error = tamperer().post(pair, &request, refused); error != 0) {
      *refused = list;
      return error;
    }
  }
  return 0;
}

// Has any number of lanes.
class Absorbing final : public uct::LaneOwner, public uct::Completion {
 public:
  void on_record(uct::Kind kind, uint64_t /*word*/, ucs::Bytes payload) override {
    require(kind != 0 && kind <= uct::kLastKind, "a record's kind is the owner's");
    touch(payload);
  }
  void on_failure(ucs_status_t status, std::string_view /*reason*/) override {
    require(status < UCS_OK, "a failure is an error");
  }
  void on_complete(ucs_status_t /*status*/) override { require(unfinished-- > 0, "each operation completes once"); }
  void count(ucs_status_t status) { unfinished += status == UCS_INPROGRESS ? 1 : 0; }

  unsigned unfinished = 0;
};

struct Link {
  static Link& of_style(uint8_t style) {
    if (!test_verbs::has_devices()) test_verbs::install(test_verbs::Plan(2, 1, /*roce=*/true));
    static Link rc{uct::ib::rc_component()}, ud{uct::ib::ud_component()};
    return style % 2 == 0 ? rc : ud;
  }

  static ucs::Settings on(const char* device) {
    ucs::Settings settings = stress::on_device(device);
    settings.peer_timeout = std::chrono::milliseconds(200);  // What an input leaves half open soon goes.
    return settings;
  }

  void step(int times) {
    while (times-- > 0) a.step(), b.step();
  }
  template <typename Action>
  void with_each_lane(Action action) {
    for (stress::BareHost* host : {&a, &b}) {
      for (const auto& lane : host->lanes) action(*lane);
    }
  }

  const uct::Component& component;
  Absorbing owner{};
  stress::BareHost a{component, owner, {.settings = on("test0:1")}}, b{component, owner, {.settings = on("test1:1")}};
  uint64_t pairs = 0;
};

void converse_over_rdma(ucs::Bytes input) {
  const auto style = next<uint8_t>(input);
  Link& link = Link::of_style(style);
  {
    const std::lock_guard held(tamperer().mutex);
    tamperer().sends = 0;
    for (tamperer().damages.clear(); !input.empty();) tamperer().damages.push_back(next<Damage>(input));
  }
  link.a.connect(link.b.id(), link.b.transport->address(), ++link.pairs);
  if ((style & 2) != 0) link.b.connect(link.a.id(), link.a.transport->address(), link.pairs);
  link.step(16);

  static const Data source(uct::kLeastMaxRecord);
  static Data landing(source.size());
  std::vector<ucs::Lease> leases;
  link.with_each_lane([&](uct::Lane& lane) {
    for (const size_t size : {size_t{8}, size_t{300}, source.size()}) {
      if (!lane.send(size == 300 ? uct::kBulk : 2, size, ucs::Bytes(source).first(size))) return;
    }
    link.owner.count(lane.flush(uct::FlushMode::kLocal, link.owner));
  });
  if (uct::MemoryKey key{}; !link.b.lanes.empty() && leases.emplace_back(link.b.lanes[0]->expose(source, key))) {
    link.owner.count(link.a.lanes[0]->get(landing, {reinterpret_cast<uintptr_t>(source.data()), key}, link.owner));
  }
  link.step(16);

  link.with_each_lane([&](uct::Lane& lane) { link.owner.count(lane.flush(uct::FlushMode::kCancel, link.owner)); });
  while (link.owner.unfinished != 0) link.step(1);
  link.a.lanes.clear();
  link.b.lanes.clear();
  link.step(4);
  test_verbs::take_breaches();  // Terms that were damaged lead an honest side into them.
}

const Target kRdmaPackets(
    "rdma_packets",
    [] {
      std::vector<Data> seeds;
      for (uint8_t style = 0; style < 4; ++style) {
        for (uint8_t send = 0; send < 16; ++send) seeds.push_back(join(style, Damage{send, 0, 18, 0}));
      }
      return seeds;
    },
    converse_over_rdma);

const Target kRdmaAddress(
    "rdma_address",
    [] {
      const Data address = Link::of_style(0).b.transport->address();
      return std::vector<Data>{address, join(address, Data(address.begin() + 4, address.end()))};
    },
    [](ucs::Bytes input) { Link::of_style(0).a.transport->obstacle(0, input); });

}  // namespace

// The linker sends the transports' calls here.
ibv_context* open_real_device(ibv_device* device) asm("__real_ibv_open_device");
ibv_context* open_tampered_device(ibv_device* device) asm("__wrap_ibv_open_device");

ibv_context* open_tampered_device(ibv_device* device) {
  ibv_context* context = open_real_device(device);
  if (context != nullptr) tamperer().post = std::exchange(context->ops.post_send, post_damaged);
  return context;
}

}  // namespace fuzz
