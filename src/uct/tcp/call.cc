#include "uct/tcp/call.h"

#include "ucs/sys/host.h"
#include "ucs/util/error.h"
#include "uct/tcp/switchboard.h"

namespace uct::tcp {
namespace {

using State = ucs::MessageReader::State;

constexpr std::chrono::milliseconds kStagger{10};

// After two calls have crossed, the side with the greater uid stands back for this long.
constexpr std::chrono::milliseconds kStandBack{200};

// A kernel that has taken the connection is alive, and its process may be merely stopped. Only a
// stranger's silence is endless, and it is borne for this many timeouts.
constexpr int kTimeoutsOfPatience = 12;

constexpr unsigned kMostEvictions = 2;

}  // namespace

Call::Call(Switchboard& board, Caller& caller, WorkerId peer, uint64_t pair, Candidates candidates)
    : board_(board), caller_(caller), key_{peer.uid, pair}, secret_(peer.secret), candidates_(std::move(candidates)) {
  try {
    if (board_.enrol(key_, *this)) dial_next();
  } catch (...) {
    hang_up();
    throw;
  }
}

Call::~Call() { hang_up(); }

void Call::hang_up() {
  greeted_ = nullptr;
  attempts_.clear();
  board_.cancel_alarm(alarm_, *this);
  board_.strike_off(key_, *this);
}

void Call::finish(ucs::Descriptor socket) {
  result_ = std::move(socket);
  hang_up();
  board_.announce(*this);
}

void Call::dial_next() {
  std::vector<ucs::SocketAddress>& waiting = candidates_.addresses;
  for (bool dialled = false; !dialled && !waiting.empty(); waiting.erase(waiting.begin())) {
    dialled = dial(waiting.front());
  }
  if (attempts_.empty()) return finish({});
  const auto patience = kTimeoutsOfPatience * std::min(board_.timeout(), ucs::kTimeInf / kTimeoutsOfPatience);
  set_alarm(waiting.empty() ? patience : kStagger);
}

bool Call::dial(const ucs::SocketAddress& address) {
  try {
    ucs::Descriptor socket = ucs::start_connecting(address, {}, board_.timeout());
    if (!socket) throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", ucs::errno_text(errno));
    const char* device = board_.paths().device_of(ucs::SocketAddress::local_of(socket.get()).ip());
    if (device != nullptr && !board_.paths().allows(device)) {
      throw ucs::Error(UCS_ERR_UNREACHABLE, "the route is through {}, which UCX_NET_DEVICES excludes", device);
    }
    std::list<Attempt> added(1);
    Attempt& attempt = added.front();
    attempt.address = address;
    attempt.socket = std::move(socket);
    attempt.watch.emplace(board_.poller(), attempt.socket.get(), EPOLLIN, [this, &attempt] { on_readable(attempt); });
    attempts_.splice(attempts_.end(), added);
    return true;
  } catch (const ucs::Error& error) {
    candidates_.reject(address, error.what());
    return false;
  }
}

void Call::on_alarm() {
  if (candidates_.addresses.empty()) {
    for (const Attempt& attempt : attempts_) candidates_.reject(attempt.address, "nothing answers");
    attempts_.clear();
  }
  dial_next();
}

void Call::on_readable(Attempt& attempt) {
  const bool greeted = &attempt == greeted_;
  const State state = attempt.reader.read(attempt.socket.get(), greeted ? sizeof(Answer) : sizeof(Challenge));
  if (state == State::kPartial) return;
  if (state == State::kWhole) return greeted ? hear_answer(attempt) : greet(attempt);
  const int error = attempt.reader.error();
  const bool closed = error == 0 || error == ECONNRESET;
  if (!closed) return give_up(attempt, ucs::errno_text(error));
  if (!greeted) return give_up(attempt, "it hung up at once, as a worker does that is out of descriptors");
  // If this process was stopped for a while, the peer has taken it for a stranger.
  if (++evictions_ <= kMostEvictions) return redial(attempt, {});
  give_up(attempt, "the worker refused the secret in its address");
}

void Call::greet(Attempt& attempt) {
  challenge_ = ucs::load<Challenge>(attempt.reader.bytes().data());
  attempt.reader.clear();
  if (challenge_.protocol != kProtocol) return give_up(attempt, "it does not speak this version of Sluice's protocol");
  if (challenge_.callee != key_.peer) return give_up(attempt, "another worker answers there");

  // The peer is found, so the other candidates would only lead to it again.
  candidates_.addresses.clear();
  std::erase_if(attempts_, [&](const Attempt& other) { return &other != &attempt; });
  board_.cancel_alarm(alarm_, *this);
  greeting_ = {.caller = board_.id().uid, .pair = key_.pair, .nonce = ucs::random_word()};
  greeting_.proof = prove(secret_, challenge_, greeting_, Verdict::kNone);
  greeted_ = &attempt;
  ucs::send_whole(attempt.socket.get(), ucs::bytes_of(greeting_));  // A failure shows in the next read.
}

void Call::hear_answer(Attempt& attempt) {
  const auto answer = ucs::load<Answer>(attempt.reader.bytes().data());
  if (answer.verdict == Verdict::kNone || answer.proof != prove(secret_, challenge_, greeting_, answer.verdict)) {
    return give_up(attempt, "it does not know the worker's secret");
  }
  if (answer.verdict == Verdict::kAccepted) {
    attempt.watch.reset();
    return finish(std::move(attempt.socket));
  }
  redial(attempt, board_.id().uid < key_.peer ? std::chrono::milliseconds() : kStandBack);
}

void Call::redial(Attempt& attempt, std::chrono::nanoseconds delay) {
  candidates_.addresses = {attempt.address};
  forget(attempt);
  delay.count() == 0 ? dial_next() : set_alarm(delay);
}

void Call::give_up(Attempt& attempt, std::string_view reason) {
  candidates_.reject(attempt.address, reason);
  forget(attempt);
  dial_next();
}

void Call::forget(const Attempt& attempt) {
  greeted_ = nullptr;  // A greeted attempt is the only one.
  std::erase_if(attempts_, [&](const Attempt& other) { return &other == &attempt; });
}

void Call::set_alarm(std::chrono::nanoseconds delay) {
  board_.cancel_alarm(alarm_, *this);
  alarm_ = ucs::Clock::now() + delay;
  board_.set_alarm(alarm_, *this);
}

}  // namespace uct::tcp
