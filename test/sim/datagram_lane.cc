// A simulated lane made of the UD transport's own state machines, over datagrams that are lost, repeated and reordered.
#include "test/sim/lane.h"
#include "uct/ib/ud/reliability.h"

namespace sim {
namespace {

namespace ud = uct::ib::ud;

struct Datagram {
  ud::Psn psn;
  ud::Ack ack;
  ud::SelectiveAck later;
  bool has_data;
  bool urgent;
};

// A part of what was sent.
struct Stretch {
  size_t start = 0, size = 0;
};

// The library's allocations may fail, and the lane's own do not.
class Handover final : public uct::LaneOwner {
 public:
  explicit Handover(std::function<void(uct::Kind, uint64_t, ucs::Bytes)> pass_on) : pass_on_(std::move(pass_on)) {}

  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override {
    const Running library(process);
    pass_on_(kind, word, payload);
  }
  void on_failure(ucs_status_t /*status*/, std::string_view /*reason*/) override {}

  bool* process = nullptr;

 private:
  std::function<void(uct::Kind, uint64_t, ucs::Bytes)> pass_on_;
};

class DatagramLane final : public SimLane {
 public:
  using SimLane::SimLane;

  void carry(bool /*everything*/) override {}

 private:
  bool has_room() const override { return taken() - mine_.acknowledged < network_.window; }
  void on_written() override { transmit(); }

  unsigned receive(bool everything) override {
    handover_.process = kernel.starved;
    const Running ours;
    unsigned events = 0;
    const size_t most = everything || one_in(2) ? SIZE_MAX : between(1, 3);
    for (; events < most && is_listening() && !mine_.datagrams.empty(); ++events) {
      const std::vector<std::byte> bytes = std::move(mine_.datagrams.front());
      mine_.datagrams.erase(mine_.datagrams.begin());
      take(bytes);
    }
    sender_.on_tick(kernel.now);
    transmit();
    if (receiver_.owes_ack()) emit({}, {}, ud::Urgency::kNone);
    return events;
  }

  void take(ucs::Bytes bytes) {
    Datagram head{};
    require(ucs::take(bytes, head) && sender_.on_ack(head.ack, head.later, kernel.now), "an honest ack was refused");
    mine_.acknowledged = sender_.idle() ? packed_ : sender_.payload(sender_.acked()).start;
    if (!head.has_data) return;
    if (head.urgent) receiver_.hurry();
    std::vector<std::byte> in_order;
    const auto pass_on = [&](ucs::Bytes payload) {
      ucs::append(in_order, payload);
      receiver_.consume(1);
    };
    receiver_.take_in_order(head.psn) ? pass_on(bytes) : receiver_.take(head.psn, bytes, pass_on);
    require(std::ranges::equal(in_order, ucs::Bytes(theirs_.sent).subspan(theirs_.delivered, in_order.size())),
            "datagrams were passed on out of order, or twice");
    theirs_.delivered += in_order.size();
    require(reader_.read(in_order, &handover_), "a whole record was read as malformed");
  }

  void transmit() {
    while (packed_ != taken() && sender_.room() != 0) {
      const size_t size = std::min(taken() - packed_, mtu_);
      sender_.push() = {packed_, size};
      packed_ += size;
    }
    sender_.transmit(kernel.now, [this](ud::Psn psn, const Stretch& stretch, ud::Urgency urgency) {
      if (stretch.start < mine_.arrived) tally("datagrams resent");
      mine_.arrived = std::max(mine_.arrived, stretch.start + stretch.size);
      emit(psn, ucs::Bytes(mine_.sent).subspan(stretch.start, stretch.size), urgency);
      return true;
    });
  }

  void emit(ud::Psn psn, ucs::Bytes payload, ud::Urgency urgency) {
    const bool selective = payload.empty();
    const Datagram head{psn, receiver_.ack(), selective ? receiver_.later() : ud::SelectiveAck{}, !payload.empty(),
                        urgency != ud::Urgency::kNone};
    receiver_.note_ack_sent(selective);
    const unsigned odds = network_.weather.loss;
    if (mine_.stopped || !network_.is_up(link_) || one_in(odds)) return;
    std::vector<std::byte> bytes;
    ucs::append(bytes, ucs::bytes_at(&head, sizeof head));
    ucs::append(bytes, payload);
    auto& queue = theirs_.datagrams;
    if (one_in(odds)) queue.push_back(bytes);
    queue.insert(queue.end() - static_cast<long>(one_in(odds) ? below(queue.size() + 1) : 0), std::move(bytes));
  }

  ud::Psn first_ = -static_cast<ud::Psn>(link_.identity % 32);  // So that the numbers wrap.
  ud::Sender<Stretch> sender_{first_};
  ud::Receiver receiver_{first_};
  size_t mtu_ = between(100, 600);
  size_t packed_ = 0;
  Handover handover_{[this](uct::Kind kind, uint64_t word, ucs::Bytes payload) {
    if (is_listening()) owner().on_record(kind, word, payload);
  }};
};

}  // namespace

std::unique_ptr<SimLane> make_datagram_lane(Port& port, Link& link, size_t side) {
  return std::make_unique<DatagramLane>(port, link, side);
}

}  // namespace sim
