// Records in a stream of bytes. However it is cut, the same must come out as from a plain reading of the whole.
#include <sys/socket.h>

#include "target.h"
#include "ucs/net/socket.h"
#include "uct/record_reader.h"
#include "uct/tcp/inbox.h"

namespace fuzz {
namespace {

struct Limits {
  size_t record, bulk;
};

// Writes down each record's kind, word and bytes in a form that does not depend on how a bulk record was divided.
class Transcript final : public Listening {
 public:
  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override {
    if (kind != uct::kBulk || bulk_word_ != word) ucs::append(text, join(kind, word));
    bulk_word_ = kind == uct::kBulk ? std::optional(word) : std::nullopt;
    ucs::append(text, payload);
  }
  std::span<std::byte> landing(uint64_t word) override {
    place_ = Data(word % 3 * 5000);
    return place_;
  }

  Data text;

 private:
  std::optional<uint64_t> bulk_word_;
  Data place_;
};

bool read_plainly(ucs::Bytes stream, Limits limits, Transcript& transcript) {
  for (uct::RecordHeader header{}; ucs::take(stream, header);) {
    if (header.kind == 0 || header.kind > uct::kLastKind) return false;
    if (header.size > (header.kind == uct::kBulk ? limits.bulk : limits.record)) return false;
    const ucs::Bytes payload = cut(stream, header.size);
    if (payload.size() == header.size || (header.size > limits.record && !payload.empty())) {
      transcript.on_record(header.kind, header.word, payload);
    }
  }
  return true;
}

using Cuts = std::array<uint16_t, 4>;

// `feed` takes a piece, and returns false if the stream is malformed.
template <typename Feed>
void compare_readings(ucs::Bytes input, Limits limits, size_t padding, Feed feed) {
  const auto cuts = next<Cuts>(input);
  const Data stream = join(Data(input.begin(), input.end()), Data(padding));
  Transcript expected, actual;
  const bool well_formed = read_plainly(stream, limits, expected);
  bool accepted = true;
  ucs::Bytes rest = stream;
  for (size_t turn = 0; accepted && !rest.empty(); ++turn) {
    // Later pieces grow, so that long padding takes few.
    const ucs::Bytes piece = cut(rest, 1 + cuts[turn % cuts.size()] + turn / 32 * 5000);
    accepted = feed(Data(piece.begin(), piece.end()), actual);
  }
  require(accepted == well_formed && actual.text == expected.text, "cuts make no difference");
}

std::vector<Data> stream_seeds(Limits limits) {
  const auto header = [](uct::Kind kind, size_t size) {
    return uct::RecordHeader{kind, static_cast<uint32_t>(size), 1};
  };
  std::vector<Data> seeds;
  for (const Cuts& cuts : {Cuts{0, 0, 0, 0}, Cuts{10, 3, 400, 9000}}) {
    for (const uct::RecordHeader& last :
         {header(2, limits.record), header(uct::kBulk, limits.record + 1), header(uct::kBulk, limits.bulk)}) {
      seeds.push_back(join(cuts, header(3, 5), Data(5), header(uct::kLastKind, 0), last, Data(70)));
    }
  }
  return seeds;
}

constexpr Limits kSmallLimits{64, 300};

const Target kRecordReader(
    "record_reader", [] { return stream_seeds(kSmallLimits); },
    [](ucs::Bytes input) {
      uct::RecordReader reader(kSmallLimits.record, kSmallLimits.bulk);
      compare_readings(input, kSmallLimits, 0,
                       [&](const Data& piece, uct::LaneOwner& owner) { return reader.read(piece, &owner); });
    });

constexpr Limits kTcpLimits{uct::tcp::kMaxRecord, uct::tcp::kMaxBulk};

void read_from_socket(ucs::Bytes input) {
  using Result = uct::tcp::Inbox::Result;
  static Data staging(uct::tcp::Inbox::kStagingSize);
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
  const ucs::Descriptor in(ends[0], "socketpair"), out(ends[1], "socketpair");
  uct::tcp::Inbox inbox;
  const size_t padding = input.size() % 2 * (kTcpLimits.record + 100);
  compare_readings(input, kTcpLimits, padding, [&](const Data& piece, uct::LaneOwner& owner) {
    require(ucs::send_whole(out.get(), piece), "the socket takes a piece");
    Result result = Result::kMaybeMore;
    while (result == Result::kMaybeMore) result = inbox.receive(in.get(), staging.data(), &owner);
    return result != Result::kCorrupt;
  });
}

const Target kTcpFraming(
    "tcp_framing", [] { return stream_seeds(kTcpLimits); }, read_from_socket);

}  // namespace
}  // namespace fuzz
