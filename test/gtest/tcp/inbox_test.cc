// Records come out whole and in order however the kernel cuts the stream.
#include <random>

#include "station.h"

namespace uct::tcp {
namespace {

// Gives the records of one word a place to land.
struct Lander final : LaneOwner {
  void on_failure(ucs_status_t /*status*/, std::string_view reason) override { ADD_FAILURE() << reason; }
  std::span<std::byte> landing(uint64_t word) override {
    return word == kLands ? std::span(place).first(std::min(place.size(), room)) : std::span<std::byte>();
  }
  void on_record(Kind kind, uint64_t word, ucs::Bytes payload) override {
    if (payload.data() == place.data()) landed += payload.size();
    if (kind != kBulk || records.empty() || records.back().kind != kBulk) records.push_back({kind, word, {}});
    EXPECT_EQ(word, records.back().word);
    std::ranges::copy(payload, std::back_inserter(records.back().payload));
  }

  static constexpr uint64_t kLands = 1;
  std::vector<Record> records;
  std::vector<std::byte> place = std::vector<std::byte>(kMaxBulk);
  size_t room = SIZE_MAX;
  size_t landed = 0;
};

class TcpInbox : public testing::Test {
 protected:
  TcpInbox() {
    std::array<int, 2> ends{-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
    in_ = ucs::Descriptor(ends[0], "socketpair");
    out_ = ucs::Descriptor(ends[1], "socketpair");
  }

  void add(Kind kind, uint64_t word, size_t size) {
    const Record& record = sent_.emplace_back(Record{kind, word, pattern(sent_.size(), size)});
    const Header header{kind, static_cast<uint32_t>(size), word};
    std::ranges::copy(ucs::bytes_at(&header, sizeof header), std::back_inserter(stream_));
    std::ranges::copy(record.payload, std::back_inserter(stream_));
  }

  Inbox::Result feed(ucs::Bytes bytes) {
    EXPECT_TRUE(ucs::send_whole(out_.get(), bytes));
    LaneOwner* const owner = &owner_;
    Inbox::Result result{};
    do {
      result = inbox_.receive(in_.get(), staging_.data(), owner);
    } while (result == Inbox::Result::kMaybeMore);
    return result;
  }

  void feed_in_cuts(const std::function<size_t()>& next_cut) {
    for (ucs::Bytes rest = stream_; !rest.empty();) {
      const size_t cut = std::min(rest.size(), next_cut());
      ASSERT_NE(feed(rest.first(cut)), Inbox::Result::kCorrupt);
      rest = rest.subspan(cut);
    }
    EXPECT_TRUE(owner_.records == sent_);
  }

  ucs::Descriptor in_, out_;
  std::vector<std::byte> stream_, staging_{Inbox::kStagingSize};
  std::vector<Record> sent_;
  Lander owner_;
  Inbox inbox_;
};

TEST_F(TcpInbox, ByteByByte) {
  for (const size_t size : {0, 1, 0, 11, 12, 13, 300, 0}) add(kLastKind, ~size, size);
  feed_in_cuts([] { return 1; });
}

TEST_F(TcpInbox, RandomCuts) {
  std::mt19937 random(1);
  for (uint64_t i = 0; i < 40; ++i) {
    add(2, i, i % 4 == 0 ? kMaxRecord : random() % 3000);
    add(kBulk, i % 2, std::array{size_t{5}, kMaxRecord, kMaxRecord + 1, 3 * kMaxRecord}.at(random() % 4));
  }
  owner_.room = 5000;
  feed_in_cuts([&] { return 1 + random() % (random() % 2 == 0 ? 20 : 20'000); });
}

TEST_F(TcpInbox, LongRecordsLandWithoutACopy) {
  add(kBulk, Lander::kLands, kMaxBulk);
  size_t cuts = 0;
  feed_in_cuts([&] { return cuts++ == 0 ? sizeof(Header) + 100 : 50'000; });
  EXPECT_EQ(owner_.landed, kMaxBulk - 100);
}

TEST_F(TcpInbox, ImpossibleHeadersAreRefused) {
  for (const Header& header :
       {Header{0, 0, 0}, Header{kLastKind + 1, 0, 0}, Header{2, kMaxRecord + 1, 0}, Header{kBulk, kMaxBulk + 1, 0}}) {
    inbox_ = {};
    EXPECT_EQ(feed(ucs::bytes_at(&header, sizeof header)), Inbox::Result::kCorrupt);
  }
  EXPECT_TRUE(owner_.records.empty());
}

}  // namespace
}  // namespace uct::tcp
