// A real shared-memory transport, whose peer is played by hand: its greeting, and all that it writes in its segment.
#include <sys/socket.h>

#include "target.h"
#include "test/stress/bare_host.h"
#include "uct/shm/transport.h"

namespace fuzz {
namespace {

using uct::Ring;
using uct::shm::Segment;

// The sanitizer does not see the ends of a mapping, so payloads are checked against them here.
class RingOwner final : public Listening {
 public:
  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override {
    if (ring == nullptr) ring = payload.data() - Ring::kPrefix;
    const bool in_ring = payload.data() >= ring && payload.data() + payload.size() <= ring + Ring::kSize;
    require(payload.size() <= (in_ring ? Ring::kMaxPayload : uct::shm::SlotLine::kMaxPayload),
            "a payload is in bounds");
    Listening::on_record(kind, word, payload.last(std::min<size_t>(payload.size(), 64)));
    // A ring can be made to have no end, which at a hang-up is read for a whole lap.
    if (++records == 2000) give_up();
  }
  void on_express(uct::RingReader& reader) override {
    if (!takes_express) return;
    reader.take_any([this](uct::Kind kind, uint64_t word, ucs::Bytes payload) {
      on_record(kind, word, payload);
      return true;
    });
  }

  const std::byte* ring = nullptr;  // Learnt from the first record.
  size_t records = 0;
  bool takes_express = false;
  std::function<void()> give_up = [] {};
};

struct Callee {
  RingOwner owner;
  stress::BareHost host{uct::shm::component(), owner};
};

// Its id is the lowest, so the slot in use is its own.
class Puppet : ucs::Pinned {
 public:
  Puppet() {
    callee.owner = {};
    greeting.secret = callee.host.id().secret;
  }
  ~Puppet() {
    socket = {};
    step(3);
    callee.host.lanes.clear();
  }

  void step(int times) const {
    while (times-- > 0) callee.host.step();
  }

  Callee& callee = *[] {
    static auto* const only = new Callee;
    return only;
  }();
  uct::shm::Greeting greeting;
  ucs::Descriptor socket = uct::shm::connect_socket(callee.host.id().uid);
  ucs::Descriptor segment_file = ucs::make_sealed_file("fuzz", sizeof(Segment));
  ucs::Descriptor doorbell_file = ucs::make_sealed_file("fuzz", sizeof(uct::shm::Doorbell));
};

// The first bytes choose the descriptors that come along.
void greet_shm(ucs::Bytes input) {
  Puppet puppet;
  const ucs::Descriptor unsealed(memfd_create("fuzz", MFD_CLOEXEC)), tiny = ucs::make_sealed_file("fuzz", 1);
  const ucs::Event no_file;
  const std::array choices{puppet.segment_file.get(), puppet.doorbell_file.get(), unsealed.get(), tiny.get(),
                           no_file.fd()};
  std::array<int, 3> files{};
  const size_t files_size = next<uint8_t>(input) % (files.size() + 1) * sizeof(int);
  for (int& file : files) file = choices[next<uint8_t>(input) % choices.size()];
  Data text = overlay(ucs::bytes_of(puppet.greeting), input);

  iovec part{text.data(), text.size()};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof files)> control{};
  ucs::store(control.data(), cmsghdr{CMSG_LEN(files_size), SOL_SOCKET, SCM_RIGHTS});
  ucs::store(&control[CMSG_LEN(0)], files);
  const msghdr message{nullptr, 0, &part, 1, control.data(), CMSG_SPACE(files_size), 0};
  require(sendmsg(puppet.socket.get(), &message, 0) >= 0, "the greeting is sent");
  puppet.step(2);
  for (const auto& lane : puppet.callee.host.lanes) require(lane->send(2, 0, {}), "a new lane has room");
  const int lowest_free = ucs::Event().fd();
  require(lowest_free < 64, "no descriptor that came along is kept");
}

const Target kShmGreeting(
    "shm_greeting",
    [] {
      return std::vector<Data>{join(std::array<uint8_t, 4>{2, 0, 1, 0}, Data(sizeof(uct::shm::Greeting)))};
    },
    greet_shm);

enum class Scribble : uint8_t { kHeaders, kFront, kReturnSpace, kSend, kPoll, kCount };

void scribble_on_segment(ucs::Bytes input) {
  Puppet puppet;
  const auto memory = ucs::Mapping::of_sealed_file(puppet.segment_file, sizeof(Segment));
  Segment& segment = *memory.get<Segment>();
  Ring::header_at(segment.ring.bytes.data()) = Ring::Header(2, 0, 0).bits();
  size_t cursor = Ring::kPrefix;
  send_greeting(puppet.socket.get(), puppet.greeting, puppet.segment_file, puppet.doorbell_file);
  while (puppet.callee.owner.ring == nullptr) puppet.step(1);
  bool hung_up = false;
  const auto answer = uct::shm::peek_at_greeting(puppet.socket.get(), hung_up);
  uct::Lane& lane = *puppet.callee.host.lanes.back();
  puppet.callee.owner.takes_express = next<uint8_t>(input) % 2 != 0;
  puppet.callee.owner.give_up = [&lane] {
    struct Unused final : uct::Completion {
      void on_complete(ucs_status_t /*status*/) override { require(false, "a cancel is over at once"); }
    } unused;
    require(lane.flush(uct::FlushMode::kCancel, unused) == UCS_OK, "a cancel is over at once");
  };

  for (int turn = 0; turn < 32 && !input.empty(); ++turn) {
    switch (static_cast<Scribble>(next<uint8_t>(input) % static_cast<uint8_t>(Scribble::kCount))) {
      case Scribble::kHeaders: {
        // Each goes where a reader that believed the last would look.
        const Ring::Header header(next<uint64_t>(input));
        for (unsigned count = next<uint8_t>(input); count > 0 && cursor < Ring::kSize; --count) {
          std::byte* record = &segment.ring.bytes[cursor];
          Ring::header_at(record) = header.bits();
          cursor += Ring::after(record + (header.prefix() & ~7U), header.size() % Ring::kSize) - record;
          if (header.ends_lap()) cursor = 0;
        }
        break;
      }
      case Scribble::kFront: {
        // Flags, slot and copy job. A flag that is no bool is only this build's concern.
        const size_t at =
            offsetof(Segment, slot) + next<uint16_t>(input) % (offsetof(Segment, ring) - offsetof(Segment, slot));
        ucs::copy(memory.get() + at, cut(input, 8));
        segment.reader_wants_bell = segment.writer_wants_bell = segment.withdrawn = at % 2 != 0;
        segment.job.fumbled = false;
        segment.job.unclaimed = {0, 0, static_cast<uint16_t>(segment.job.unclaimed.load().back % 8)};
        break;
      }
      case Scribble::kReturnSpace:
        answer->segment.get<Segment>()->ring.consumed = next<uint64_t>(input);
        answer->segment.get<Segment>()->reader_wants_bell = true;
        break;
      case Scribble::kSend: {
        const size_t size = next<uint16_t>(input) % (Ring::kMaxPayload + 1);
        for (unsigned count = next<uint8_t>(input); count > 0 && lane.reserve(size) != nullptr; --count)
          lane.commit(2, 0, size);
        break;
      }
      default:
        puppet.step(3);
    }
  }
}

std::vector<Data> segment_seeds() {
  const auto headers = [](size_t size, uint8_t count, uint8_t mark = 0, bool ends_lap = false) {
    return join(Scribble::kHeaders, Ring::Header(2, mark, size, Ring::kPrefix, ends_lap).bits(), count,
                Scribble::kPoll);
  };
  const auto front = [](size_t at, auto value) {
    return join(Scribble::kFront, static_cast<uint16_t>(at - offsetof(Segment, slot)), value, Scribble::kPoll);
  };
  const Data reply = join(Scribble::kSend, uint16_t{8}, uint8_t{2});
  return {
      join(uint8_t{0}, headers(8, 3), headers(Ring::kMaxPayload, 130)),
      join(uint8_t{1}, headers(Ring::kMaxPayload, 119), headers(400, 255), headers(8, 1, 0, true)),
      join(uint8_t{1}, front(offsetof(Segment, slot), uct::shm::SlotLine::Control(1, 2, 8, 1, Ring::kPrefix).bits()),
           reply, headers(100, 2, 1)),
      join(uint8_t{0}, front(offsetof(Segment, job), uct::shm::CopyJob::Unclaimed{1, 1, 4})),
      join(uint8_t{0}, Scribble::kSend, uint16_t{30'000}, uint8_t{20}, Scribble::kReturnSpace, uint64_t{1} << 40,
           Scribble::kSend, uint16_t{30'000}, uint8_t{200})};
}

const Target kShmSegment("shm_segment", segment_seeds, scribble_on_segment);

}  // namespace
}  // namespace fuzz
