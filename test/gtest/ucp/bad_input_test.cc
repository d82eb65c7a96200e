// Bad parameters, settings, addresses and keys: an error status and one message, never a crash.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>

#include "support/region.h"

namespace api_test {
namespace {

// Nothing here connects anywhere: a worker that is handed a damaged address has only the `self` transport.
class BadInput : public testing::Test {
 protected:
  // The call just made failed, and said why in one line that has all of `words`.
  testing::AssertionResult refused(ucs_status_t status, std::initializer_list<const char*> words = {}) {
    const std::string message = errors_.take();
    const auto mentioned = [&](const char* word) { return strcasestr(message.c_str(), word) != nullptr; };
    if (status < UCS_OK && std::count(message.begin(), message.end(), '\n') == 1 &&
        std::all_of(words.begin(), words.end(), mentioned)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << testing::PrintToString(status) << " and on stderr: \"" << message << '"';
  }

  ucs_status_t create_endpoint(const ucp_ep_params_t& params) const {
    ucp_ep_h ep = nullptr;
    return ucp_ep_create(pair_.sender, &params, &ep);
  }

  // Either step may be the one that objects to a setting.
  static ucs_status_t start_with(const char* name, const char* value, const ucp_params_t& params) {
    const Settings settings = read_settings();
    ucp_context_h context = nullptr;
    ucs_status_t status = ucp_config_modify(settings.get(), name, value);
    if (status == UCS_OK) status = ucp_init(&params, settings.get(), &context);
    if (status == UCS_OK) ucp_cleanup(context);
    return status;
  }

  const Config config_{Transport::kSelf};
  const Pair pair_{config_};
  StderrCapture errors_;
};

TEST_F(BadInput, UnknownTransportIsQuotedWithTheValidChoices) {
  EXPECT_TRUE(refused(start_with("TLS", "shmm", config_.context), {"shmm", "tcp", "self"}));
}

// Mercury finds out which protocols it has in this way.
TEST_F(BadInput, TransportWithoutHardwareFailsInInit) {
  EXPECT_EQ(ucp_config_modify(read_settings().get(), "TLS", "rocm"), UCS_OK);
  EXPECT_TRUE(refused(start_with("TLS", "rocm", config_.context), {"rocm"}));
}

TEST_F(BadInput, UnknownDeviceIsQuoted) {
  const ScopedEnv only_tcp("UCX_TLS", "tcp");
  EXPECT_TRUE(refused(start_with("NET_DEVICES", "mlx5_7:1", config_.context), {"mlx5_7:1"}));
  // What looks like a misspelt interface also draws the warning that it would if another transport were left.
  EXPECT_LT(start_with("NET_DEVICES", "loo0", config_.context), UCS_OK);
  EXPECT_THAT(errors_.take(), testing::MatchesRegex("[^\n]*WARN[^\n]*loo0[^\n]*\n[^\n]*ERROR[^\n]*loo0[^\n]*\n"));
}

TEST_F(BadInput, MalformedValueIsQuoted) {
  EXPECT_TRUE(refused(start_with("RNDV_THRESH", "lots", config_.context), {"RNDV_THRESH", "lots"}));
  EXPECT_TRUE(refused(start_with("LOG_LEVEL", "loud", config_.context), {"loud", "debug"}));
}

TEST_F(BadInput, ContextNeedsFeatures) { EXPECT_TRUE(refused(start_with("TLS", "self", {}))); }

TEST_F(BadInput, WorkerParameters) {
  ucp_worker_h worker = nullptr;
  ucp_worker_params_t params{};
  params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  params.thread_mode = UCS_THREAD_MODE_LAST;
  EXPECT_TRUE(refused(ucp_worker_create(pair_.sender.context(), &params, &worker)));
  params.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT;
  params.am_alignment = 24;
  EXPECT_TRUE(refused(ucp_worker_create(pair_.sender.context(), &params, &worker)));
}

TEST_F(BadInput, EndpointNeedsADestination) {
  EXPECT_TRUE(refused(create_endpoint({})));
  EXPECT_TRUE(refused(create_endpoint(to_address(nullptr))));
}

TEST_F(BadInput, ListenerNeedsAnAddressAndAHandler) {
  const Worker worker(Transport::kTcp);
  const ucp_listener_params_t params{};
  ucp_listener_h listener = nullptr;
  EXPECT_TRUE(refused(ucp_listener_create(worker, &params, &listener)));
}

TEST_F(BadInput, EveryDamagedByteOfAnAddressIsNoticed) {
  const auto each_damaged = [](const Bytes& address, const std::function<void(Bytes&)>& check) {
    for (size_t i = 0; i < address.size(); ++i) {
      for (const uint8_t flip : {0x01, 0xff}) {
        SCOPED_TRACE(testing::Message() << "byte " << i << " xor " << int{flip});
        Bytes damaged = address;
        damaged.resize(4096);  // A damaged length may reach as far as the longest address.
        damaged[i] ^= flip;
        check(damaged);
        if (HasFailure()) return;
      }
    }
  };
  each_damaged(pair_.sender.address(),
               [&](Bytes& address) { EXPECT_TRUE(refused(create_endpoint(to_address(address.data())))); });
  each_damaged(Worker(Transport::kAll).address(), [&](Bytes& address) {
    ucp_worker_address_attr_t attr{UCP_WORKER_ADDRESS_ATTR_FIELD_UID, 0};
    EXPECT_TRUE(refused(ucp_worker_address_query(reinterpret_cast<ucp_address_t*>(address.data()), &attr)));
  });
  expect_delivery(pair_.ep, pair_.receiver);
}

TEST_F(BadInput, ForeignAddressIsRefused) {
  // UCX's addresses are short, and start with a version and flags, then a random worker id.
  Bytes like_ucx = pattern(40);
  like_ucx[0] = 0x20;
  for (const Bytes& address : {like_ucx, Bytes(64), Bytes(64, 0xff), pattern(64, 5)}) {
    EXPECT_TRUE(refused(create_endpoint(to_address(address.data())), {"address"}));
  }
}

TEST_F(BadInput, NoCommonTransportNamesTheSettingToChange) {
  const Worker other(Transport::kShm);
  EXPECT_EQ(create_endpoint(to_address(other.address().data())), UCS_ERR_UNREACHABLE);
  const std::string message = errors_.take();
  EXPECT_NE(message.find("UCX_TLS"), std::string::npos) << message;
  EXPECT_NE(message.find("shm"), std::string::npos) << message;
}

TEST_F(BadInput, OperationNeedsItsFeature) {
  Config config = config_;
  config.context.features = UCP_FEATURE_RMA;
  const Pair pair(config);
  uint64_t word = 0;
  int fd = -1;
  EXPECT_TRUE(refused(send(pair.ep, word, 1).status()));
  EXPECT_TRUE(refused(receive(pair.receiver, word, 1).status()));
  EXPECT_TRUE(refused(am_send(pair.ep, 1, {}, word).status()));
  EXPECT_TRUE(refused(stream_send(pair.ep, word).status()));
  EXPECT_TRUE(refused(ucp_worker_get_efd(pair.sender, &fd)));
}

TEST_F(BadInput, UnknownDatatype) {
  uint64_t word = 0;
  const Data odd(&word, 1, 5);
  EXPECT_TRUE(refused(send(pair_.ep, odd, 1).status()));
  EXPECT_TRUE(refused(receive(pair_.receiver, odd, 1).status()));
}

TEST_F(BadInput, ActiveMessageParameters) {
  const ucp_am_handler_param_t no_id{};
  EXPECT_TRUE(refused(ucp_worker_set_am_recv_handler(pair_.receiver, &no_id)));
  EXPECT_TRUE(refused(am_send(pair_.ep, UINT16_MAX + 1, {}, {}).status()));
  EXPECT_TRUE(
      refused(am_send(pair_.ep, 1, {}, {}, {.flags = UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_RNDV}).status()));
}

TEST_F(BadInput, MappingParameters) {
  const auto map = [&](const ucp_mem_map_params_t& params) {
    ucp_mem_h memh = nullptr;
    return ucp_mem_map(pair_.sender.context(), &params, &memh);
  };
  const Pages pages(64 * kKiB);
  EXPECT_TRUE(refused(map({})));
  EXPECT_TRUE(refused(map(map_params(nullptr, 100))));
  EXPECT_TRUE(refused(map(map_params(pages.data(), 100, UCP_MEM_MAP_FIXED))));
  EXPECT_TRUE(refused(map(map_params(pages.data() + 1, 100, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED))));
  EXPECT_TRUE(refused(map(allocation(SIZE_MAX - 10))));
}

TEST_F(BadInput, HardwareThatIsNotDrivenIsUnsupported) {
  ucp_mem_map_params_t params = allocation(4096);
  const Region region(pair_.sender, params);
  params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  params.memory_type = UCS_MEMORY_TYPE_CUDA;
  ucp_mem_h memh = nullptr;
  ucs_status_t status = ucp_mem_map(pair_.sender.context(), &params, &memh);
  EXPECT_EQ(status, UCS_ERR_UNSUPPORTED);
  EXPECT_TRUE(refused(status));

  const ucp_memh_pack_params_t exported{UCP_MEMH_PACK_PARAM_FIELD_FLAGS, UCP_MEMH_PACK_FLAG_EXPORT};
  void* buffer = nullptr;
  size_t size = 0;
  status = ucp_memh_pack(region, &exported, &buffer, &size);
  EXPECT_EQ(status, UCS_ERR_UNSUPPORTED);
  EXPECT_TRUE(refused(status));
}

TEST_F(BadInput, ForeignKeyIsRefused) {
  for (const Bytes& packed : {Bytes(1024, 0xff), pattern(1024)}) {
    ucp_rkey_h key = nullptr;
    EXPECT_TRUE(refused(ucp_ep_rkey_unpack(pair_.ep, packed.data(), &key)));
  }
}

TEST_F(BadInput, AtomicNeedsAValidSizeAlignmentAndOperation) {
  const Window window(pair_, allocation(64));
  window.word(0) = window.word(1) = 0;
  const uint64_t one = 1;
  EXPECT_TRUE(refused(atomic(pair_.ep, UCP_ATOMIC_OP_ADD, {&one, 2}, window.address(), window.key).status()));
  EXPECT_TRUE(refused(atomic(pair_.ep, UCP_ATOMIC_OP_ADD, one, window.address() + 4, window.key).status()));
  EXPECT_TRUE(refused(atomic(pair_.ep, UCP_ATOMIC_OP_LAST, one, window.address(), window.key).status()));
  EXPECT_TRUE(refused(atomic(pair_.ep, UCP_ATOMIC_OP_CSWAP, one, window.address(), window.key).status()));
  EXPECT_EQ(window.word(0) | window.word(1), 0U);
}

}  // namespace
}  // namespace api_test
