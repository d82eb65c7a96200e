// Settings, queries and printed reports, in the forms that clients parse.
#include <cstring>
#include <sstream>

#include "support/op.h"

namespace api_test {
namespace {

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::string listing(const Settings& settings) {
  return printed([&](FILE* out) { ucp_config_print(settings.get(), out, nullptr, UCS_CONFIG_PRINT_CONFIG); });
}

bool contains(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

TEST(Setting, ListingIsOneAssignmentALineAndCanBeReadBack) {
  const Settings settings = read_settings();
  ASSERT_EQ(ucp_config_modify(settings.get(), "TLS", "tcp,self"), UCS_OK);
  const std::string text = listing(settings);
  EXPECT_TRUE(contains(text, "UCX_TLS=tcp,self\n")) << text;
  const Settings copy = read_settings();
  for (const std::string& line : lines_of(text)) {
    const size_t equals = line.find('=');
    ASSERT_TRUE(line.starts_with("UCX_") && equals != std::string::npos) << line;
    EXPECT_EQ(ucp_config_modify(copy.get(), line.substr(4, equals - 4).c_str(), &line[equals + 1]), UCS_OK) << line;
  }
  EXPECT_EQ(listing(copy), text);
}

TEST(Setting, PrefixedVariableOverridesThePlainOne) {
  const ScopedEnv plain("UCX_TLS", "tcp");
  const ScopedEnv prefixed("MPI_UCX_TLS", "self");
  EXPECT_TRUE(contains(listing(read_settings()), "UCX_TLS=tcp\n"));
  EXPECT_TRUE(contains(listing(read_settings("OSHMEM")), "UCX_TLS=tcp\n"));
  EXPECT_TRUE(contains(listing(read_settings("MPI")), "UCX_TLS=self\n"));
}

TEST(Setting, WhatClientsSetIsAcceptedQuietly) {
  StderrCapture errors;
  Config config(Transport::kAll);
  config.settings.insert(config.settings.end(), {{"TLS", "rc,sm,cuda_copy,self"},
                                                 {"HANDLE_ERRORS", "none"},
                                                 {"LOG_LEVEL", "WARN"},
                                                 {"CM_REUSEADDR", "y"},
                                                 {"AF_PRIO", "inet6"},
                                                 {"RNDV_THRESH", "intra:8k,inter:1M"},
                                                 {"MAX_RMA_RAILS", "2"},
                                                 {"ADDRESS_VERSION", "v2"},
                                                 {"KEEPALIVE_INTERVAL", "500ms"},
                                                 {"IB_FORK_INIT", "n"},
                                                 {"NET_DEVICES", ""}});
  const Pair pair(config);
  expect_delivery(pair.ep, pair.receiver);
  EXPECT_EQ(errors.take(), "");
}

TEST(Query, VersionAndThreadSupport) {
  unsigned version[3]{};
  ucp_get_version(&version[0], &version[1], &version[2]);
  EXPECT_EQ(version[0], 1U);
  EXPECT_EQ(version[1], 22U);
  EXPECT_EQ(version[2], 0U);
  EXPECT_STREQ(ucp_get_version_string(), "1.22.0");
  ucp_lib_attr_t attr{UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL, UCS_THREAD_MODE_SINGLE};
  ASSERT_EQ(ucp_lib_query(&attr), UCS_OK);
  EXPECT_EQ(attr.max_thread_level, UCS_THREAD_MODE_MULTI);
}

TEST(Query, OlderClientWithDefaultSettingsAndUnknownBitsIsServed) {
  Config config(Transport::kSelf);
  config.context.field_mask |= uint64_t{1} << 50;
  config.worker.field_mask = UCP_WORKER_PARAM_FIELD_FLAGS | uint64_t{1} << 50;
  config.worker.flags = ~uint64_t{0};
  const ScopedEnv transports("UCX_TLS", "self");
  ucp_context_h context = nullptr;
  ASSERT_EQ(ucp_init_version(1, 13, &config.context, nullptr, &context), UCS_OK);
  const Worker worker(config, Context(context, ucp_cleanup));
  expect_delivery(Endpoint(worker, worker.address()), worker);
}

TEST(Query, NamesAndUserDataComeBack) {
  Config config = Config(Transport::kSelf).with_threads(UCS_THREAD_MODE_SERIALIZED);
  config.context.field_mask |= UCP_PARAM_FIELD_NAME;
  config.context.name = "a context";
  config.worker.field_mask |= UCP_WORKER_PARAM_FIELD_NAME;
  config.worker.name = "a worker whose name is too long for the field";
  const Worker worker(config);

  ucp_context_attr_t context{};
  context.field_mask = UCP_ATTR_FIELD_NAME | UCP_ATTR_FIELD_THREAD_MODE | UCP_ATTR_FIELD_MEMORY_TYPES;
  ASSERT_EQ(ucp_context_query(worker.context(), &context), UCS_OK);
  EXPECT_STREQ(context.name, "a context");
  EXPECT_EQ(context.thread_mode, UCS_THREAD_MODE_MULTI);
  EXPECT_EQ(context.memory_types, uint64_t{1} << UCS_MEMORY_TYPE_HOST);
  const ucp_worker_attr_t attr = worker.query(UCP_WORKER_ATTR_FIELD_NAME | UCP_WORKER_ATTR_FIELD_THREAD_MODE);
  EXPECT_EQ(attr.name, std::string(config.worker.name, UCP_ENTITY_NAME_MAX - 1));
  EXPECT_EQ(attr.thread_mode, UCS_THREAD_MODE_SERIALIZED);

  const Bytes address = worker.address();
  ucp_ep_params_t params = to_address(address.data());
  params.field_mask |= UCP_EP_PARAM_FIELD_NAME | UCP_EP_PARAM_FIELD_USER_DATA;
  params.name = "an endpoint";
  params.user_data = &config;
  const ucp_ep_attr_t ep = Endpoint(worker, params).query(UCP_EP_ATTR_FIELD_NAME | UCP_EP_ATTR_FIELD_USER_DATA);
  EXPECT_STREQ(ep.name, "an endpoint");
  EXPECT_EQ(ep.user_data, &config);
}

TEST(Query, AddressCanBeCopiedAsMpichDoes) {
  const Pair pair(Transport::kAll);
  ucp_address_t* address = nullptr;
  size_t length = 0;
  ASSERT_EQ(ucp_worker_get_address(pair.receiver, &address, &length), UCS_OK);
  ASSERT_LE(length, 4096U);
  // It reads 4096 bytes whatever the length, and the copy may be unaligned.
  Bytes copy(1 + 4096);
  memcpy(&copy[1], address, 4096);
  ucp_worker_release_address(pair.receiver, address);
  EXPECT_TRUE(same(View(copy).subspan(1 + length), Bytes(4096 - length)));
  const Endpoint ep(pair.sender, to_address(&copy[1]));
  fill_pattern(copy, 0);
  expect_delivery(ep, pair.receiver);
}

TEST(Query, AddressIdentifiesItsWorker) {
  const auto uid = [](Bytes address) {
    ucp_worker_address_attr_t attr{UCP_WORKER_ADDRESS_ATTR_FIELD_UID, 0};
    EXPECT_EQ(ucp_worker_address_query(reinterpret_cast<ucp_address_t*>(address.data()), &attr), UCS_OK);
    return attr.worker_uid;
  };
  const Pair pair(Transport::kShm);
  EXPECT_EQ(uid(pair.sender.address()), uid(pair.sender.address()));
  EXPECT_NE(uid(pair.sender.address()), uid(pair.receiver.address()));
}

TEST(Query, NetworkOnlyAddressLeadsOverTheNetworkAndAlwaysExists) {
  for (const Transport transport : {Transport::kAll, Transport::kShm}) {
    const Worker sender(transport);
    const Worker receiver(transport);
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
    attr.address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY;
    ASSERT_EQ(ucp_worker_query(receiver, &attr), UCS_OK);
    if (transport == Transport::kAll) {
      const Endpoint ep(sender, to_address(attr.address));
      expect_delivery(ep, receiver);
      EXPECT_EQ(ep.transports().at(0), "tcp");
    }
    ucp_worker_release_address(receiver, attr.address);
  }
}

TEST(Query, EndpointUsesTheBestTransportThatBothSidesHave) {
  const Config all = Config(Transport::kAll).with_errors();
  const Worker worker(all);
  const auto transport_to = [&](const Worker& peer) {
    const Endpoint ep(worker, peer.address());
    expect_delivery(ep, peer);
    return ep.transports();
  };
  using Names = std::vector<std::string>;
  EXPECT_EQ(transport_to(worker), Names{"self"});
  EXPECT_EQ(transport_to(Worker(all)), Names{"shm"});
  EXPECT_EQ(transport_to(Worker(all.with("TLS", "^shm"))), Names{"tcp"});
}

// Open MPI decides from these lines whether to use the library at all.
TEST(Report, ContextListsItsResources) {
  const Worker worker(Transport::kAll);
  std::string resources;
  for (const std::string& line : lines_of(printed([&](FILE* out) { ucp_context_print_info(worker.context(), out); }))) {
    std::istringstream stream(line);
    std::vector<std::string> words;
    for (std::string word; stream >> word;) words.push_back(word);
    if (words.size() < 2 || words[1] != "resource") continue;
    EXPECT_LT(line.size(), 127U);
    ASSERT_EQ(words.size(), 11U) << line;
    EXPECT_EQ(words[0] + words[3] + words[4] + words[6] + words[8] + words[9], "#:mddevflags--") << line;
    resources += ' ' + words[10];
  }
  EXPECT_TRUE(contains(resources, " tcp/lo")) << resources;
  EXPECT_TRUE(contains(resources, " self/")) << resources;
}

TEST(Report, WorkerEndpointAndMemoryDescribeThemselves) {
  Config config(Transport::kTcp);
  config.worker.field_mask |= UCP_WORKER_PARAM_FIELD_NAME;
  config.worker.name = "reporter";
  const Pair pair(config);
  expect_delivery(pair.ep, pair.receiver);
  EXPECT_PRED2(contains, printed([&](FILE* out) { ucp_worker_print_info(pair.sender, out); }), "reporter");
  EXPECT_PRED2(contains, printed([&](FILE* out) { ucp_ep_print_info(pair.ep, out); }), "tcp");
  EXPECT_PRED2(contains, printed([&](FILE* out) { ucp_mem_print_info("1m", pair.sender.context(), out); }), "#");
}

TEST(Report, EstimatedTimeGrowsWithSize) {
  const Pair pair(Transport::kShm);
  expect_delivery(pair.ep, pair.receiver);
  const auto estimate = [&](size_t size) {
    const ucp_ep_evaluate_perf_param_t param{UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, size};
    ucp_ep_evaluate_perf_attr_t attr{UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME, 0};
    EXPECT_EQ(ucp_ep_evaluate_perf(pair.ep, &param, &attr), UCS_OK);
    return attr.estimated_time;
  };
  EXPECT_GT(estimate(8), 0);
  EXPECT_GT(estimate(kGiB), estimate(8));
}

}  // namespace
}  // namespace api_test
