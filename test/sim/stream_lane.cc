// A simulated lane that loses nothing while its path holds. Its medium decides whether it reads, reaches registered
// memory, or cuts bulk records into pieces.
#include <list>

#include "test/sim/lane.h"

namespace sim {
namespace {

using Header = uct::RecordHeader;

size_t record_size(const std::byte* record) { return sizeof(Header) + ucs::load<Header>(record).size; }

class StreamLane final : public SimLane {
 public:
  using SimLane::SimLane;
  ~StreamLane() override { require(accesses_.empty(), "a lane was destroyed with an access under way"); }

  ucs_status_t read(std::span<std::byte> to, uint64_t from) override {
    if (!traits().reads || one_in(network_.weather.refusals)) return UCS_ERR_UNSUPPORTED;
    if (theirs_.stopped || !is_listening()) return UCS_ERR_CONNECTION_RESET;
    tally("reads");
    require_lent(to);
    ucs::copy(to.data(), ucs::bytes_at(reinterpret_cast<const void*>(from), to.size()));
    return UCS_OK;
  }

  bool drained() override { return theirs_.delivered == theirs_.sent.size(); }

  ucs::Lease expose(ucs::Bytes memory, uct::MemoryKey& key) override { return network_.expose(memory, key); }

  ucs_status_t get(std::span<std::byte> to, uct::FarPlace from, uct::Completion& completion) override {
    return start({to, from.address, from.key, /*writes=*/false, &completion});
  }

  ucs_status_t put(uct::FarPlace to, ucs::Bytes from, uct::Completion& completion) override {
    return start(
        {{const_cast<std::byte*>(from.data()), from.size()}, to.address, to.key, /*writes=*/true, &completion});
  }

  bool commit_write(uct::Kind kind, uint64_t word, size_t size, size_t prefix, uct::FarPlace to) override {
    if (!traits().direct || !network_.is_exposed(to, size - prefix)) return false;
    const Running ours;
    mine_.writes[mine_.sent.size()] = {to.address, prefix};
    commit(kind, word, size);
    return true;
  }

  bool flushed() const override { return SimLane::flushed() && accesses_.empty(); }

  void carry(bool everything) override {
    if (everything || one_in(2)) mine_.acknowledged = mine_.arrived;
    if (theirs_.stopped) return;
    for (size_t left = everything ? SIZE_MAX : below(4); left != 0 && mine_.arrived != taken(); --left) {
      const std::byte* record = &mine_.sent[mine_.arrived];
      if (const auto write = mine_.writes.find(mine_.arrived); write != mine_.writes.end()) {
        const auto [address, prefix] = write->second;
        tally("direct writes");
        ucs::copy(reinterpret_cast<void*>(address),
                  ucs::bytes_at(record, record_size(record)).subspan(sizeof(Header) + prefix));
      }
      mine_.arrived += record_size(record);
    }
    for (Access& access : accesses_) {
      if (!access.over && !mine_.stopped && access.after <= mine_.arrived && (everything || one_in(2))) perform(access);
    }
  }

 private:
  struct Access {
    std::span<std::byte> local;
    uint64_t address;
    uct::MemoryKey key;
    bool writes;
    uct::Completion* completion;
    size_t after = 0;
    bool over = false;
  };

  bool has_room() const override { return taken() - mine_.delivered < network_.window; }

  void on_written() override {
    if (link_.medium == kShared) mine_.acknowledged = mine_.arrived = taken();
  }

  unsigned receive(bool everything) override {
    unsigned events = 0;
    batch_owner_ = link_.medium != kShared && one_in(2) ? &owner() : nullptr;
    const size_t most = everything || one_in(2) ? SIZE_MAX : between(1, 3);
    for (; events < most && is_listening() && theirs_.delivered != theirs_.arrived; ++events) {
      const std::byte* record = &theirs_.sent[theirs_.delivered];
      const auto header = ucs::load<Header>(record);
      const bool is_write = theirs_.writes.contains(theirs_.delivered);
      theirs_.delivered += record_size(record);
      if (!is_write) deliver(header, {record + sizeof header, header.size});
    }
    return events;
  }

  // A lane need not notice a new owner until it has delivered what it read at once.
  uct::LaneOwner& reader() const { return batch_owner_ != nullptr && !asked_to_cancel_ ? *batch_owner_ : owner(); }

  void deliver(const Header& header, ucs::Bytes payload) {
    if (header.kind != uct::kBulk || payload.size() <= traits().max_record)
      return reader().on_record(header.kind, header.word, payload);
    while (!payload.empty() && is_listening()) {
      ucs::Bytes piece = payload.first(between(1, payload.size()));
      if (const auto place = reader().landing(header.word); !place.empty()) {
        require_lent(place);
        piece = piece.first(std::min(piece.size(), place.size()));
        ucs::copy(place.data(), piece);
        reader().end_landing();
        piece = place.first(piece.size());
      }
      payload = payload.subspan(piece.size());
      reader().on_record(header.kind, header.word, piece);
    }
  }

  ucs_status_t start(Access access) {
    const Running ours;
    if (!traits().direct || access.key[0] == 0 || one_in(network_.weather.refusals)) return UCS_ERR_UNSUPPORTED;
    if (!may_send() || one_in(network_.weather.no_room)) return UCS_ERR_NO_RESOURCE;
    access.after = taken();
    accesses_.push_back(access);
    return UCS_INPROGRESS;
  }

  void perform(Access& access) {
    require_lent(access.local);
    if (!network_.is_exposed({access.address, access.key}, access.local.size())) return break_down();
    access.over = !network_.weather.adapters_refuse || !one_in(8);
    const size_t size = access.over ? access.local.size() : below(access.local.size());
    auto* far = reinterpret_cast<std::byte*>(access.address);
    access.writes ? ucs::copy(far, access.local.first(size)) : ucs::copy(access.local.data(), {far, size});
    tally(!access.over ? "direct accesses refused" : access.writes ? "direct puts" : "direct gets");
    if (!access.over) break_down();
  }

  bool end_accesses(ucs_status_t error) override {
    const auto has_ended = [error](const Access& access) { return access.over || error != UCS_OK; };
    for (auto next = accesses_.begin(); (next = std::ranges::find_if(accesses_, has_ended)) != accesses_.end();) {
      const Access access = *next;
      accesses_.erase(next);
      access.completion->on_complete(access.over ? UCS_OK : error);
    }
    return accesses_.empty();
  }

  void require_lent(ucs::Bytes memory) const {
    const auto overlaps = [&](ucs::Bytes buffer) {
      return memory.data() < buffer.data() + buffer.size() && buffer.data() < memory.data() + memory.size();
    };
    require(std::ranges::none_of(network_.returned, overlaps), "a lane uses a buffer whose request has completed");
  }

  std::list<Access> accesses_;
  uct::LaneOwner* batch_owner_ = nullptr;
};

}  // namespace

std::unique_ptr<SimLane> make_stream_lane(Port& port, Link& link, size_t side) {
  return std::make_unique<StreamLane>(port, link, side);
}

}  // namespace sim
