// Contiguous, iov and generic datatypes, and the rules that MPI libraries rely on for generic ones.
#include <algorithm>

#include "support/op.h"

namespace api_test {
namespace {

class Datatype : public TransportTest {
 protected:
  // Returns the status of the receive.
  ucs_status_t transfer(Data from, Data to, bool expected) {
    Op received = expected ? receive(pair_.receiver, to, 1) : Op();
    const Op sent = send(pair_.ep, from, 1);
    if (!expected) {
      wait_for_arrival(pair_.receiver, 1);
      received = receive(pair_.receiver, to, 1);
    }
    sent.finish();
    return received.wait();
  }

  // Runs `check` for small eager, fragmented eager and rendezvous sizes, expected and unexpected.
  static void in_every_protocol(const std::function<void(size_t, bool)>& check) {
    for (const size_t size : {12, 1200, 120'000, 600'000}) {
      for (const bool expected : {true, false}) {
        SCOPED_TRACE(testing::Message() << size << " bytes, expected " << expected);
        check(size, expected);
      }
    }
  }

  const Pair pair_{Config(GetParam()).with("RNDV_THRESH", "256k")};
};

TEST_P(Datatype, EveryLayoutReachesEveryOther) {
  for (const Layout from : kLayouts) {
    for (const Layout to : kLayouts) {
      SCOPED_TRACE(testing::Message() << "layout " << static_cast<int>(from) << " to " << static_cast<int>(to));
      const auto check = [&](size_t size, bool expected) {
        Buffer source(from, pattern(size, size));
        Buffer landed(to, Bytes(size));
        ASSERT_EQ(transfer(source, landed, expected), UCS_OK);
        EXPECT_TRUE(same(landed.contents(), pattern(size, size)));
        EXPECT_EQ(source.finishes, from == Layout::kGeneric ? 1 : 0);
        EXPECT_EQ(landed.finishes, to == Layout::kGeneric ? 1 : 0);
      };
      in_every_protocol(check);
      for (const size_t size : {0, 1, 8191, 65'537}) check(size, size % 3 == 0);
    }
  }
}

TEST_P(Datatype, ContiguousCountIsInElements) {
  const Bytes source = pattern(120);
  Bytes landed(120);
  const Op received = receive(pair_.receiver, {landed.data(), 15, ucp_dt_make_contig(8)}, 1);
  send(pair_.ep, {source.data(), 10, ucp_dt_make_contig(12)}, 1).finish();
  received.finish();
  EXPECT_EQ(received.length(), 120U);
  EXPECT_TRUE(same(landed, source));
  ucp_dt_destroy(ucp_dt_make_contig(8));
}

TEST_P(Datatype, IovMayHaveNoEntriesOrThousands) {
  for (const size_t entries : {0, 3000}) {
    for (const size_t each : {3, 101}) {
      Bytes source = pattern(entries * each);
      Bytes landed(source.size());
      std::vector<ucp_dt_iov_t> from;
      std::vector<ucp_dt_iov_t> to;
      for (size_t i = 0; i < entries; ++i) {
        from.push_back({&source[i * each], each});
        to.push_back({&landed[i * each], each});
      }
      EXPECT_EQ(transfer({from.data(), entries, ucp_dt_make_iov()}, {to.data(), entries, ucp_dt_make_iov()}, true),
                UCS_OK);
      EXPECT_TRUE(same(landed, source));
    }
  }
}

TEST_P(Datatype, GenericStartsInsideThePostingCall) {
  // Includes a send that waits for the connection, and a receive that has no message yet.
  in_every_protocol([&](size_t size, bool) {
    Buffer source(Layout::kGeneric, pattern(size));
    Buffer landed(Layout::kGeneric, Bytes(size));
    const Op received = receive(pair_.receiver, landed, 1);
    EXPECT_EQ(landed.starts, 1);
    const Op sent = send(pair_.ep, source, 1);
    EXPECT_EQ(source.starts, 1);
    received.finish();
    sent.finish();
    EXPECT_EQ(source.starts + landed.starts, 2);
  });
}

TEST_P(Datatype, GenericFinishesOnceOnCancel) {
  Buffer landed(Layout::kGeneric, Bytes(8));
  const Op received = receive(pair_.receiver, landed, 1);
  received.cancel(pair_.receiver);
  EXPECT_EQ(received.wait(), UCS_ERR_CANCELED);
  EXPECT_EQ(landed.finishes, 1);
}

TEST_P(Datatype, TruncationFinishesOnceAndStaysInBounds) {
  in_every_protocol([&](size_t size, bool expected) {
    for (const Layout layout : {Layout::kIov, Layout::kGeneric}) {
      Buffer source(Layout::kGeneric, pattern(size));
      Buffer landed(layout, Bytes(size - 1));
      EXPECT_EQ(transfer(source, landed, expected), UCS_ERR_MESSAGE_TRUNCATED);
      EXPECT_EQ(source.finishes, 1);
      EXPECT_EQ(landed.finishes, layout == Layout::kGeneric ? 1 : 0);
    }
  });
}

TEST_P(Datatype, UnpackErrorBecomesTheStatusOfTheReceive) {
  in_every_protocol([&](size_t size, bool expected) {
    Buffer source(Layout::kGeneric, pattern(size));
    Buffer landed(Layout::kGeneric, Bytes(size));
    landed.unpack_status = UCS_ERR_MESSAGE_TRUNCATED;
    EXPECT_EQ(transfer(source, landed, expected), UCS_ERR_MESSAGE_TRUNCATED);
    EXPECT_EQ(landed.finishes, 1);
  });
}

TEST_P(Datatype, FinishMayDestroyTheType) {
  in_every_protocol([&](size_t size, bool expected) {
    Buffer source(Layout::kGeneric, pattern(size));
    Buffer landed(Layout::kGeneric, Bytes(size));
    source.destroy_type_in_finish = landed.destroy_type_in_finish = true;
    EXPECT_EQ(transfer(source, landed, expected), UCS_OK);
    EXPECT_TRUE(same(landed.contents(), pattern(size)));
  });
}

TEST_P(Datatype, ShortPacksAreContinued) {
  in_every_protocol([&](size_t size, bool expected) {
    Buffer source(Layout::kGeneric, pattern(size));
    source.pack_limit = std::min<size_t>(size / 3 + 1, 1001);
    Bytes landed(size);
    EXPECT_EQ(transfer(source, landed, expected), UCS_OK);
    EXPECT_TRUE(same(landed, pattern(size)));
  });
}

TEST_P(Datatype, UnpackCutsOnlyWhereTheSenderCut) {
  in_every_protocol([&](size_t size, bool expected) {
    Buffer source(Layout::kGeneric, pattern(size));
    source.element = 12;
    Buffer landed(Layout::kGeneric, Bytes(size));
    ASSERT_EQ(transfer(source, landed, expected), UCS_OK);
    size_t next = 0;
    for (const auto& [offset, length] : landed.unpacked) {
      EXPECT_EQ(offset, next);
      const auto starts_here = [&](const auto& piece) { return piece.first == next; };
      EXPECT_TRUE(std::any_of(source.packed.begin(), source.packed.end(), starts_here)) << "cut at " << offset;
      next = offset + length;
    }
    EXPECT_EQ(next, size);
  });
}

TEST_P(Datatype, ContiguousSenderIsUnpackedInOnePiece) {
  in_every_protocol([&](size_t size, bool expected) {
    const Bytes source = pattern(size);
    Buffer landed(Layout::kGeneric, Bytes(size));
    ASSERT_EQ(transfer(source, landed, expected), UCS_OK);
    EXPECT_EQ(landed.unpacked, (Buffer::Pieces{{0, size}}));
  });
}

INSTANTIATE_TEST_SUITE_P(Api, Datatype, every_transport(), transport_suffix);

TEST(DatatypeQuery, GivesThePackedSizeOfEveryLayout) {
  for (const Layout layout : kLayouts) {
    Buffer buffer(layout, Bytes(1234));
    const Data data = buffer;
    ucp_datatype_attr_t attr{
        UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE | UCP_DATATYPE_ATTR_FIELD_BUFFER | UCP_DATATYPE_ATTR_FIELD_COUNT, 0,
        data.buffer, data.count};
    ASSERT_EQ(ucp_dt_query(data.type, &attr), UCS_OK);
    EXPECT_EQ(attr.packed_size, 1234U);
    EXPECT_EQ(buffer.finishes, buffer.starts);
  }
}

}  // namespace
}  // namespace api_test
