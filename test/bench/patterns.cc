// Times one traffic pattern at several sizes. It uses only UCP's public interface, so it runs on UCX too, and it checks
// every message. contrib/bench drives it.
//
//   patterns WAY PATTERN SIZE... [touch] [sleep] [heap] [crowd]
//
// Prints a line for each size: the size, and the median nanoseconds for one operation.
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace {

enum class Way { kTag, kSync, kIov, kGeneric, kAm, kStream, kPut, kGet };
enum class Pattern {
  kLatency,     // Half a round trip, or one access and its flush.
  kRate,        // A window of operations, and then a reply or a flush.
  kBoth,        // A window each way at once.
  kExchange,    // One message each way at once.
  kUnexpected,  // A window that arrives before its receives.
  kFanIn,       // A window from each of three senders.
};

constexpr int kMostRanks = 4;
constexpr int kIdlePeers = 1000;
constexpr size_t kWindowBytes = size_t{4} << 20, kWindowMessages = 64;
constexpr size_t kIovPieces = 4;
constexpr ucp_tag_t kReply = kMostRanks;  // Data is tagged with its sender's rank.
constexpr ucp_request_param_t kPlain{};

// In memory that all the processes share.
struct Board {
  struct alignas(128) Card {
    std::atomic<long> barriers;
    uint64_t region;
    std::array<char, 16384> address, key;
  };
  std::array<Card, kMostRanks> cards;
  std::atomic<long> repeats;
  std::atomic<int> idlers_greeted;
};

struct Job {
  Pattern pattern;
  std::vector<size_t> sizes;
  bool touch;  // The sender writes every cache line, and the receiver reads each.
  bool sleep;  // Both wait in ucp_worker_wait.
  bool heap;   // Puts and gets go to memory from malloc.
  bool crowd;  // Each also has a thousand connections that have gone quiet.
  Board* board;
  int ranks;
};

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "patterns: %s failed\n", what);
  _exit(1);
}

// A datatype that only copies, so that the library's own share shows.
struct Packing {
  char* data;
  size_t size;
};
constexpr ucp_generic_dt_ops_t kCopying{.start_pack = [](void*, const void* data, size_t size) -> void* {
                                          return new Packing{static_cast<char*>(const_cast<void*>(data)), size};
                                        },
                                        .start_unpack = [](void*, void* data, size_t size) -> void* {
                                          return new Packing{static_cast<char*>(data), size};
                                        },
                                        .packed_size = [](void* state) { return static_cast<Packing*>(state)->size; },
                                        .pack =
                                            [](void* state, size_t offset, void* to, size_t room) {
                                              const size_t size =
                                                  std::min(room, static_cast<Packing*>(state)->size - offset);
                                              std::memcpy(to, static_cast<Packing*>(state)->data + offset, size);
                                              return size;
                                            },
                                        .unpack =
                                            [](void* state, size_t offset, const void* from, size_t size) {
                                              std::memcpy(static_cast<Packing*>(state)->data + offset, from, size);
                                              return UCS_OK;
                                            },
                                        .finish = [](void* state) { delete static_cast<Packing*>(state); }};

// A worker, and how it waits.
class Rank {
 public:
  Rank(const Job& job, int rank) : job(job), rank(rank) {
    const uint64_t features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA;
    const ucp_params_t wanted{.field_mask = UCP_PARAM_FIELD_FEATURES,
                              .features = features | (job.sleep ? uint64_t{UCP_FEATURE_WAKEUP} : 0)};
    const ucp_worker_params_t defaults{};
    ucp_address_t* address = nullptr;
    size_t length = 0;
    require(ucp_init(&wanted, nullptr, &context) == UCS_OK &&
                ucp_worker_create(context, &defaults, &worker) == UCS_OK &&
                ucp_worker_get_address(worker, &address, &length) == UCS_OK && length <= card(rank).address.size(),
            "start-up");
    std::memcpy(card(rank).address.data(), address, length);
    ++card(rank).barriers;
  }

  Board::Card& card(int of) const { return job.board->cards[of]; }

  ucp_ep_h connect(int peer) const {
    while (card(peer).barriers == 0) sched_yield();
    const ucp_ep_params_t to{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                             .address = reinterpret_cast<ucp_address_t*>(card(peer).address.data())};
    ucp_ep_h ep = nullptr;
    require(ucp_ep_create(worker, &to, &ep) == UCS_OK, "connecting");
    return ep;
  }

  template <typename Done>
  void progress_until(Done done) const {
    while (!done()) {
      if (ucp_worker_progress(worker) == 0 && job.sleep && !done()) ucp_worker_wait(worker);
    }
  }

  void wait(void* request) const {
    if (request == nullptr) return;
    require(!UCS_PTR_IS_ERR(request), "an operation");
    ucs_status_t status = UCS_OK;
    progress_until([&] { return (status = ucp_request_check_status(request)) != UCS_INPROGRESS; });
    require(status == UCS_OK, "a request");
    ucp_request_free(request);
  }

  void barrier() const {
    const long turn = ++card(rank).barriers;
    for (int other = 0; other < job.ranks; ++other) {
      while (card(other).barriers < turn) {
        ucp_worker_progress(worker);
        if (job.ranks > 2) sched_yield();
      }
    }
  }

  void signal(ucp_ep_h ep) const { wait(ucp_tag_send_nbx(ep, nullptr, 0, kReply, &kPlain)); }
  void await_signal() const { wait(ucp_tag_recv_nbx(worker, nullptr, 0, kReply, UINT64_MAX, &kPlain)); }

  const Job& job;
  const int rank;
  ucp_context_h context = nullptr;
  ucp_worker_h worker = nullptr;
};

// Rank 0 receives, and the others send to it.
template <Way kWay>
class Traffic : Rank {
 public:
  Traffic(const Job& job, int rank) : Rank(job, rank) {
    for (int peer = 0; peer < job.ranks; ++peer) {
      if ((peer == 0) != (rank == 0)) peers_.push_back({connect(peer), peer});
    }
    const size_t room = std::max(kWindowBytes, *std::ranges::max_element(job.sizes));
    out_ = allocate(room);
    for (Peer& peer : peers_) peer.in = allocate(room);
    const ucp_am_handler_param_t handler{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .cb = on_active_message,
        .arg = this};
    require(ucp_worker_set_am_recv_handler(worker, &handler) == UCS_OK, "setting a handler");
    if (kWay == Way::kGeneric) require(ucp_dt_create_generic(&kCopying, nullptr, &typed_.datatype) == UCS_OK, "a type");
    if (kOneSided) share_region(room);
    for (int i = 0; job.crowd && i < kIdlePeers; ++i) signal(connect(job.ranks));
    while (job.crowd && job.board->idlers_greeted < job.ranks * kIdlePeers) ucp_worker_progress(worker);
  }

  void run() {
    for (const size_t size : job.sizes) {
      barrier();
      size_ = size;
      window_ = job.pattern == Pattern::kLatency || job.pattern == Pattern::kExchange
                    ? 1
                    : std::clamp<size_t>(kWindowBytes / size, 1, kWindowMessages);
      slot_of_next_ = 0;
      if (kWay == Way::kGet && rank == 0) std::memset(region_, kFilling, window_ * size);
      const double nanoseconds = time_a_round();
      if (kWay == Way::kPut && rank == 0) verify_puts();
      const bool two_trips = job.pattern == Pattern::kLatency && !kOneSided;
      const auto operations = static_cast<double>(two_trips ? 2 : window_ * peers_.size());
      if (rank == 0) std::printf("%zu %.2f\n", size, nanoseconds / operations);
    }
    barrier();
  }

 private:
  static constexpr bool kOneSided = kWay == Way::kPut || kWay == Way::kGet;
  static constexpr char kFilling = 0x5a;

  struct Peer {
    ucp_ep_h ep;
    int rank;
    char* in = nullptr;
    char received = 0;
  };

  static char* allocate(size_t size) { return static_cast<char*>(std::memset(valloc(size), 0, size)); }

  void share_region(size_t room) {
    const ucp_mem_map_params_t map{
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = job.heap ? peers_[0].in : nullptr,
        .length = room,
        .flags = job.heap ? 0U : unsigned{UCP_MEM_MAP_ALLOCATE}};
    ucp_mem_h memory = nullptr;
    ucp_mem_attr_t place{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    void* key = nullptr;
    size_t length = 0;
    require(ucp_mem_map(context, &map, &memory) == UCS_OK && ucp_mem_query(memory, &place) == UCS_OK &&
                ucp_rkey_pack(context, memory, &key, &length) == UCS_OK && length <= card(rank).key.size(),
            "registering memory");
    region_ = static_cast<char*>(place.address);
    std::memcpy(card(rank).key.data(), key, length);
    card(rank).region = reinterpret_cast<uintptr_t>(region_);
    barrier();
    if (rank != 0) require(ucp_ep_rkey_unpack(peers_[0].ep, card(0).key.data(), &key_) == UCS_OK, "unpacking a key");
  }

  // The median of several samples, each long enough for the clock and the barriers not to matter.
  double time_a_round() {
    using Clock = std::chrono::steady_clock;
    const std::chrono::duration<double, std::nano> shortest = std::chrono::milliseconds(job.ranks > 2 ? 20 : 2);
    std::vector<double> samples;
    if (rank == 0) job.board->repeats = 1;
    for (barrier(); samples.size() < 9;) {
      const long repeats = job.board->repeats;
      const auto start = Clock::now();
      for (long i = 0; i < repeats; ++i) kOneSided ? access_round() : message_round();
      barrier();
      const decltype(shortest) took = Clock::now() - start;
      if (rank == 0 && took < shortest) job.board->repeats = 2 * repeats;
      barrier();
      samples.push_back(took.count() / static_cast<double>(repeats));
      if (job.board->repeats != repeats) samples.clear();
    }
    std::ranges::sort(samples);
    return samples[samples.size() / 2];
  }

  void message_round() {
    Peer& first = peers_[0];
    const bool sends = rank != 0;
    if (job.pattern == Pattern::kLatency) {
      if (sends) send_window();
      receive_windows();
      if (!sends) send_window();
      wait_for_all();
    } else if (job.pattern == Pattern::kBoth || job.pattern == Pattern::kExchange) {
      receive_windows([this] { send_window(); });
    } else if (sends) {
      send_window();
      if (job.pattern == Pattern::kUnexpected) signal(first.ep);
      wait_for_all();
      await_signal();
    } else {
      if (job.pattern == Pattern::kUnexpected) await_signal();
      receive_windows();
      for (const Peer& peer : peers_) signal(peer.ep);
    }
  }

  void access_round() {
    if (rank == 0) return;
    ucp_ep_h ep = peers_[0].ep;
    for (size_t at = 0; at < window_ * size_; at += size_) {
      const uint64_t there = card(0).region + at;
      if (kWay == Way::kGet) out_[at] = 0;
      requests_.push_back(kWay == Way::kPut ? ucp_put_nbx(ep, stamp(out_ + at, kFilling), size_, there, key_, &kPlain)
                                            : ucp_get_nbx(ep, out_ + at, size_, there, key_, &kPlain));
    }
    wait_for_all();
    wait(ucp_ep_flush_nbx(ep, &kPlain));
    for (size_t at = 0; kWay == Way::kGet && at < window_ * size_; at += size_) verify(out_ + at, kFilling);
  }

  void verify_puts() const {
    for (size_t at = 0; at < window_ * size_; at += size_) verify(region_ + at, kFilling);
    std::memset(region_, 0, window_ * size_);
  }

  char* stamp(char* message, char value) const {
    if (job.touch) std::memset(message, value, size_);
    message[0] = message[size_ - 1] = value;
    return message;
  }

  void verify(const char* message, char value) const {
    int wrong = (message[0] ^ value) | (message[size_ - 1] ^ value);
    for (size_t at = 0; job.touch && at < size_; at += 64) wrong |= message[at] ^ value;
    require(wrong == 0, "checking a payload");
  }

  using Pieces = std::array<ucp_dt_iov_t, kIovPieces>;
  ucp_dt_iov_t* cut(char* message, Pieces& pieces) const {
    for (size_t i = 0; i < kIovPieces; ++i) {
      const size_t from = size_ * i / kIovPieces;
      pieces[i] = {message + from, size_ * (i + 1) / kIovPieces - from};
    }
    return pieces.data();
  }

  void send_window() {
    ucp_ep_h ep = peers_[0].ep;
    for (size_t slot = 0; slot < window_; ++slot) {
      char* message = stamp(out_ + slot * size_, ++sent_);
      void* request = nullptr;
      switch (kWay) {
        case Way::kAm:
          request = ucp_am_send_nbx(ep, 0, nullptr, 0, message, size_, &kPlain);
          break;
        case Way::kStream:
          request = ucp_stream_send_nbx(ep, message, size_, &kPlain);
          break;
        case Way::kSync:
          request = ucp_tag_send_sync_nbx(ep, message, size_, rank, &kPlain);
          break;
        case Way::kIov:
          request = ucp_tag_send_nbx(ep, cut(message, sent_pieces_[slot]), kIovPieces, rank, &typed_);
          break;
        default:
          request = ucp_tag_send_nbx(ep, message, size_, rank, kWay == Way::kGeneric ? &typed_ : &kPlain);
      }
      requests_.push_back(request);
    }
  }

  void* post_receive(const Peer& peer, size_t slot) {
    static constexpr ucp_request_param_t kWhole{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                                .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    char* room = peer.in + slot * size_;
    if (kWay == Way::kStream) return ucp_stream_recv_nbx(peer.ep, room, size_, &length_, &kWhole);
    if (kWay == Way::kIov) {
      ucp_dt_iov_t* pieces = cut(room, received_pieces_[peer.rank][slot]);
      return ucp_tag_recv_nbx(worker, pieces, kIovPieces, peer.rank, UINT64_MAX, &typed_);
    }
    return ucp_tag_recv_nbx(worker, room, size_, peer.rank, UINT64_MAX, kWay == Way::kGeneric ? &typed_ : &kPlain);
  }

  template <typename Meanwhile = void (*)()>
  void receive_windows(Meanwhile meanwhile = [] {}) {
    for (const Peer& peer : peers_) {
      for (size_t slot = 0; kWay != Way::kAm && slot < window_; ++slot) requests_.push_back(post_receive(peer, slot));
    }
    meanwhile();
    if (kWay == Way::kAm) {
      progress_until([this] { return arrived_ >= window_; });
      arrived_ -= window_;
    }
    wait_for_all();
    for (Peer& peer : peers_) {
      for (size_t slot = 0; slot < window_; ++slot) verify(peer.in + slot * size_, ++peer.received);
    }
  }

  static ucs_status_t on_active_message(void* argument, const void* /*header*/, size_t /*header_length*/, void* data,
                                        size_t length, const ucp_am_recv_param_t* param) {
    auto& self = *static_cast<Traffic*>(argument);
    char* room = self.peers_[0].in + self.slot_of_next_ * self.size_;
    if (++self.slot_of_next_ == self.window_) self.slot_of_next_ = 0;
    ++self.arrived_;
    if ((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {
      std::memcpy(room, data, length);
      return UCS_OK;
    }
    self.requests_.push_back(ucp_am_recv_data_nbx(self.worker, data, room, length, &kPlain));
    return UCS_INPROGRESS;
  }

  void wait_for_all() {
    for (size_t i = 0; i < requests_.size(); ++i) wait(requests_[i]);  // NOLINT(modernize-loop-convert): it may grow.
    requests_.clear();
  }

  std::vector<Peer> peers_;
  std::vector<void*> requests_;
  size_t size_ = 0, window_ = 0, arrived_ = 0, slot_of_next_ = 0, length_ = 0;
  char* out_ = nullptr;
  char* region_ = nullptr;
  char sent_ = 0;
  ucp_rkey_h key_ = nullptr;
  ucp_request_param_t typed_{.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE, .datatype = UCP_DATATYPE_IOV};
  std::array<Pieces, kWindowMessages> sent_pieces_{};
  std::array<std::array<Pieces, kWindowMessages>, kMostRanks> received_pieces_{};
};

// The far end of the crowd's connections.
[[noreturn]] void idle(const Job& job) {
  const Rank self(job, job.ranks);
  for (int i = 0; i < job.ranks * kIdlePeers; ++i, ++job.board->idlers_greeted) self.await_signal();
  for (;;) pause();
}

// Returns 0 in the child, which ends when this process does.
pid_t spawn() {
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  return child;
}

// Two ranks get the first two processors that this process may use, and more share those.
void pin(int rank, int ranks) {
  cpu_set_t allowed, chosen;
  require(sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) >= 2, "finding two processors");
  CPU_ZERO(&chosen);
  for (int cpu = 0, found = 0; found < 2; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && (found++ == rank || ranks > 2)) CPU_SET(cpu, &chosen);
  }
  require(sched_setaffinity(0, sizeof chosen, &chosen) == 0, "pinning");
}

template <Way kWay>
void take_part(const Job& job, int rank) {
  pin(rank, job.ranks);
  Traffic<kWay>(job, rank).run();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const Job&, int)> ways{
      {"tag", take_part<Way::kTag>},         {"sync", take_part<Way::kSync>}, {"iov", take_part<Way::kIov>},
      {"generic", take_part<Way::kGeneric>}, {"am", take_part<Way::kAm>},     {"stream", take_part<Way::kStream>},
      {"put", take_part<Way::kPut>},         {"get", take_part<Way::kGet>}};
  const std::map<std::string, Pattern> patterns{{"latency", Pattern::kLatency},
                                                {"rate", Pattern::kRate},
                                                {"both", Pattern::kBoth},
                                                {"exchange", Pattern::kExchange},
                                                {"unexpected", Pattern::kUnexpected},
                                                {"fan-in", Pattern::kFanIn}};
  require(argc > 3 && ways.contains(argv[1]) && patterns.contains(argv[2]), "reading the way and the pattern");
  Job job{.pattern = patterns.at(argv[2])};
  const std::map<std::string, bool*> flags{
      {"touch", &job.touch}, {"sleep", &job.sleep}, {"heap", &job.heap}, {"crowd", &job.crowd}};
  for (const std::string& word : std::vector<std::string>(argv + 3, argv + argc)) {
    flags.contains(word) ? void(*flags.at(word) = true) : job.sizes.push_back(std::strtoul(word.c_str(), nullptr, 10));
  }
  require(!job.sizes.empty() && std::ranges::count(job.sizes, 0) == 0, "reading the sizes");
  const bool plain = job.pattern == Pattern::kLatency || job.pattern == Pattern::kRate;
  require(plain || !std::set<std::string>{"am", "put", "get"}.contains(argv[1]), "matching the way with the pattern");
  job.ranks = job.pattern == Pattern::kFanIn ? kMostRanks : 2;
  require(!job.crowd || job.ranks < kMostRanks, "matching the crowd with the pattern");
  job.board = new (mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Board{};

  if (job.crowd && spawn() == 0) idle(job);
  int rank = job.ranks - 1;
  while (rank > 0 && spawn() != 0) --rank;
  ways.at(argv[1])(job, rank);
  std::fflush(stdout);
  // Nobody leaves while another may still be waiting in the last barrier, which would see a peer die.
  if (rank != 0) pause();
  _exit(0);
}
