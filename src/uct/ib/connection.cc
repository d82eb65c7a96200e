#include "uct/ib/connection.h"

#include "ucs/util/error.h"
#include "uct/ib/engine.h"

namespace uct::ib {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstRetry = 20ms;
// The best path gets this many tries to itself. After that all take turns.
constexpr unsigned kTriesOnBestPath = 4;

const char* refusal_text(Cause cause) {
  if (cause == Cause::kOff) return "it is off at the peer";
  return cause == Cause::kFull ? "the peer is at its limit of RC connections (UCX_RC_MAX_NUM_EPS)"
                               : "the peer could not set up a queue pair";
}

}  // namespace

void Connection::dial(Call call) {
  call_ = std::move(call);
  give_up_at_ = ucs::Clock::now() + engine_.settings().peer_timeout;
  if (state_ == State::kDialing) redial();
}

// Under a new id, since the peer may think the old one closed.
void Connection::redial() {
  id_ = engine_.switchboard().enrol(*this);
  peer_id_ = 0;
  state_ = State::kDialing;
  is_caller_ = true;
  tries_ = 0;
  send_hello();
}

void Connection::take_path(const Path& path) {
  Rail& rail = engine_.rail(path.rail);
  destination_ = rail.datagrams().destination(path, engine_.settings());
  rail_ = &rail;
  path_ = path;
}

void Connection::send_hello() {
  const std::vector<Path>& paths = call_->paths;
  const unsigned turn = paths.size() > 1 && tries_ >= kTriesOnBestPath ? tries_ - kTriesOnBestPath + 1 : 0;
  for (size_t skipped = 0;; ++skipped) {
    path_number_ = (turn + skipped) % paths.size();
    try {
      const Rail& rail = engine_.rail(paths[path_number_].rail);
      if (!rail.is_up()) throw ucs::Error(UCS_ERR_UNREACHABLE, "{} is down", rail.name());
      take_path(paths[path_number_]);
      send_control(PacketType::kHello);
      break;
    } catch (const ucs::Error& error) {
      if (rail_ == nullptr) path_ = paths[path_number_];  // So that other stripes keep off it.
      if (error.status() == UCS_INPROGRESS) {
        if (turn != 0) break;  // As if the kHello were lost.
        // The kernel can take a second even over a neighbour that is there, which must not cost the best path its
        // tries.
        retry_at_ = ucs::Clock::now() + kFirstRetry;
        return engine_.tick_soon(*this);
      }
      if (skipped + 1 == paths.size()) return close(UCS_ERR_UNREACHABLE, error.what());
    }
  }
  retry_after(turn == 0 ? tries_ : kTriesOnBestPath - 1 + turn / paths.size());
}

// From a half to one and a half times the delay, so that a job's ranks do not call in waves.
void Connection::retry_after(size_t doublings) {
  const ud::Duration delay =
      std::min<ud::Duration>(kFirstRetry * (1 << std::min<size_t>(doublings, 5)), engine_.settings().peer_timeout / 8);
  retry_at_ = ucs::Clock::now() + delay / 2 + delay * (ucs::SpreadBits()(id_ + tries_++) % 64) / 64;
  engine_.tick_soon(*this);
}

Control Connection::control(Cause cause) const {
  Control control{};
  control.from = id_;
  control.terms = terms_;
  control.path_number = path_number_;
  control.purpose = purpose_;
  control.cause = cause;
  return control;
}

void Connection::send_control(PacketType type, Cause cause) {
  Control message = control(cause);
  if (type == PacketType::kHello) {
    message.callee_gid_index = path_.remote_gid.index;
    message.callee = call_->peer.uid;
    message.secret = call_->peer.secret;
    message.caller = engine_.host().id().uid;
    message.pair = key_.pair;
    message.parent = call_->parent;
    message.caller_port = rail_->port().address;
    message.caller_gid = path_.gid;
  }
  engine_.switchboard().send(*rail_, destination_, peer_id_, type, message);
}

// It keeps to the path of the first kHello, so that a caller who tries them all costs only one queue pair.
void Connection::answer(const Control& hello, const Path& path) {
  if (state_ == State::kDialing) {
    take_path(path);
    if (id_ == 0) id_ = engine_.switchboard().enrol(*this);
    state_ = State::kAnswering;
    is_caller_ = false;
    peer_id_ = hello.from;
    path_number_ = hello.path_number;
    // The way back may not work, or the caller may have gone without a word.
    retry_at_ = ucs::Clock::now() + engine_.settings().peer_timeout / 2;
    engine_.tick_soon(*this);
    engine_.switchboard().note_peer_id(*this);
    try {
      terms_ = prepare();
    } catch (const ucs::Error& error) {
      return refuse(error);
    }
  }
  if (state_ == State::kAnswering) send_control(PacketType::kWelcome);
}

void Connection::refuse(const ucs::Error& error) {
  send_control(PacketType::kRefuse, Cause::kNoResources);
  end(UCS_ERR_UNREACHABLE, error.what());
}

void Connection::on_control(PacketType type, const Control& control) {
  const bool is_from_peer = peer_id_ != 0 && control.from == peer_id_;
  if (type == PacketType::kWelcome && state_ == State::kDialing) return on_welcome(control);
  if (type == PacketType::kRefuse && (state_ == State::kDialing || (state_ == State::kReadying && is_from_peer))) {
    return end(UCS_ERR_UNREACHABLE, refusal_text(control.cause));
  }
  if (!is_from_peer) return;
  if (type == PacketType::kReady) on_ready(control);
  if (type == PacketType::kConfirm) note_data();
  if (type == PacketType::kWiden && state_ == State::kOpen) on_widen();
  if (type == PacketType::kBye) on_bye(control);
}

void Connection::on_welcome(const Control& welcome) {
  if (welcome.path_number >= call_->paths.size()) return;
  peer_id_ = welcome.from;
  engine_.switchboard().note_peer_id(*this);
  try {
    take_path(call_->paths[welcome.path_number]);
    terms_ = prepare();
    start(welcome.terms);
  } catch (const ucs::Error& error) {
    return close(UCS_ERR_UNREACHABLE, error.what());
  }
  state_ = State::kReadying;
  give_up_at_ = ucs::Clock::now() + engine_.settings().peer_timeout;
  tries_ = 0;
  send_control(PacketType::kReady);
  retry_after(0);
}

void Connection::on_ready(const Control& ready) {
  if (state_ == State::kAnswering) {
    try {
      start(ready.terms);
    } catch (const ucs::Error& error) {
      return refuse(error);
    }
    open();
  }
  if (state_ == State::kOpen) send_control(PacketType::kConfirm);
}

void Connection::open() {
  state_ = State::kOpen;
  was_opened_ = true;
  on_open();
}

void Connection::on_bye(const Control& bye) {
  if (rail_ != nullptr) send_control(PacketType::kByeAck);
  // The peer's records may be here already.
  if (bye.cause != Cause::kNeverOpened) note_data();
  if (state_ == State::kClosed) {
    // The peer's queue pair fell silent only because it had closed.
    if (ending_.status == UCS_ERR_ENDPOINT_TIMEOUT && bye.cause == Cause::kClosed) {
      ending_ = {UCS_ERR_CONNECTION_RESET, "it closed the connection"};
    }
  } else if (state_ != State::kOpen) {
    call_ ? redial() : end(UCS_ERR_UNREACHABLE, "the caller has left");
  } else if (bye.cause == Cause::kBroken) {
    end(UCS_ERR_ENDPOINT_TIMEOUT, "it found the connection broken");
  } else {
    end(UCS_ERR_CONNECTION_RESET, "it closed the connection");
  }
}

ud::Time Connection::on_tick(ud::Time now) {
  if (state_ == State::kOpen) return on_open_tick(now);
  if (state_ != State::kClosed && now >= give_up_at_) {
    if (state_ == State::kDialing) engine_.switchboard().note_silence(key_.peer);
    // A peer that has had our terms may have opened, and sent records.
    close(state_ == State::kReadying ? UCS_ERR_ENDPOINT_TIMEOUT : UCS_ERR_UNREACHABLE, engine_.silence_text());
  } else if (now >= retry_at_) {
    retry_at_ = kNever;
    if (state_ == State::kDialing) {
      send_hello();
    } else if (state_ == State::kAnswering) {
      give_up_answering();
    } else if (state_ == State::kReadying) {
      send_control(PacketType::kReady);
      retry_after(tries_);
    }
  }
  return state_ == State::kClosed ? kNever : std::min(retry_at_, give_up_at_);
}

void Connection::give_up_answering() {
  if (!call_) return close(UCS_ERR_UNREACHABLE, "the caller has left");
  say_bye(Cause::kNeverOpened);
  redial();
}

void Connection::say_bye(Cause cause) {
  if (rail_ != nullptr) engine_.switchboard().say_bye(*rail_, destination_, peer_id_, control(cause));
}

void Connection::close(ucs_status_t status, std::string reason) {
  if (state_ == State::kClosed) return;
  const bool broken = status == UCS_ERR_ENDPOINT_TIMEOUT;
  if (broken) engine_.switchboard().note_broken(key_.peer, path_);
  say_bye(broken ? Cause::kBroken : state_ == State::kOpen ? Cause::kClosed : Cause::kNeverOpened);
  end(status, std::move(reason));
}

void Connection::end(ucs_status_t status, std::string reason) {
  state_ = State::kClosed;
  ending_ = {status, std::move(reason)};
  // The caller's next kHello gets a fresh start.
  if (!was_opened_) engine_.switchboard().forget_peer_id(*this);
  on_closed();
}

void Connection::retire() {
  close(UCS_ERR_CANCELED, {});
  engine_.switchboard().forget(*this);
  ucs::Link<Timed>::unlink();
}

}  // namespace uct::ib
