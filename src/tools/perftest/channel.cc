// Connects client and server, and frames their messages with a length.
#include "tools/perftest/channel.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <utility>

#include "tools/common/error.h"

namespace tools::perftest {
namespace {

constexpr std::string_view kGreeting = "Sluice ucx_perftest 1\n";
constexpr timeval kGreetingTimeout{.tv_sec = 10, .tv_usec = 0};
constexpr uint32_t kMaxMessage = 1 << 20;

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

// An empty host means every local address. Without -6, a name resolves to IPv4 but an IPv6 literal still works.
Addresses resolve(const std::string& host, const Options& options) {
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE;
  hints.ai_family = options.ipv6 || host.find(':') != std::string::npos ? AF_INET6 : AF_INET;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  const int error =
      getaddrinfo(host.empty() ? nullptr : host.c_str(), std::to_string(options.port).c_str(), &hints, &list);
  if (error != 0) {
    fail(fmt::format("cannot resolve {}: {}", host, gai_strerror(error)));
  }
  return {list, freeaddrinfo};
}

Descriptor open_socket(const addrinfo& address) {
  return {socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket"};
}

template <typename Value>
void set_option(const Descriptor& socket, int level, int name, const Value& value) {
  if (setsockopt(socket.get(), level, name, &value, sizeof(value)) != 0) {
    fail_errno("set a socket option");
  }
}

// One end of a socket as "host:port"; `query` is getsockname or getpeername.
std::string describe(const Descriptor& socket, decltype(&getsockname) query) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof(storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (query(socket.get(), address, &length) != 0 || getnameinfo(address, length, host.data(), host.size(), port.data(),
                                                                port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    fail_errno("read a socket's address");
  }
  return fmt::format("{}:{}", host.data(), port.data());
}

}  // namespace

Descriptor::Descriptor(int fd, std::string_view action) : fd_(fd) {
  if (fd < 0) {
    fail_errno(action);
  }
}

Descriptor::Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}

Descriptor::~Descriptor() {
  if (fd_ >= 0) {
    close(fd_);
  }
}

Channel Channel::connect(const Options& options) {
  const Addresses addresses = resolve(options.server, options);
  const std::string peer = fmt::format("the server at {} port {}", options.server, options.port);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor socket = open_socket(*address);
    if (::connect(socket.get(), address->ai_addr, address->ai_addrlen) == 0) {
      set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
      return {std::move(socket), peer};
    }
  }
  fail_errno("connect to " + peer + " (start ucx_perftest there first, or use --local)");
}

Channel Channel::accept(const Options& options) {
  const Addresses address = resolve(options.bind_address, options);
  const Descriptor listener = open_socket(*address);
  set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(listener.get(), address->ai_addr, address->ai_addrlen) != 0 || listen(listener.get(), 1) != 0) {
    fail_errno(fmt::format("listen on port {} (-p chooses another)", options.port));
  }
  if (options.port == 0) {
    fmt::print("Listening on {}\n", describe(listener, getsockname));
  }
  fmt::print("Waiting for connection...\n");
  Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept a client");
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  const std::string client = describe(socket, getpeername);
  fmt::print("Accepted connection from {}\n", client);
  return {std::move(socket), "the client at " + client};
}

Channel::Channel(Descriptor socket, std::string peer) : socket_(std::move(socket)), peer_(std::move(peer)) {
  write(kGreeting);
  std::string greeting(kGreeting.size(), '\0');
  set_option(socket_, SOL_SOCKET, SO_RCVTIMEO, kGreetingTimeout);
  if (!try_read(greeting.data(), greeting.size()) || greeting != kGreeting) {
    fail(fmt::format("{} did not answer as this version of Sluice's ucx_perftest; run the same one on both sides",
                     peer_.empty() ? "the client" : peer_));
  }
  set_option(socket_, SOL_SOCKET, SO_RCVTIMEO, timeval{});
}

void Channel::send(std::string_view message) {
  const uint32_t length = htonl(message.size());
  write(std::string(reinterpret_cast<const char*>(&length), sizeof(length)).append(message));
}

std::string Channel::receive() {
  uint32_t length = 0;
  if (!try_read(&length, sizeof(length)) || ntohl(length) > kMaxMessage) {
    lost();
  }
  std::string message(ntohl(length), '\0');
  if (!try_read(message.data(), message.size())) {
    lost();
  }
  return message;
}

void Channel::barrier(const std::function<void()>& idle) {
  send({});
  while (idle && !readable()) {
    idle();
    std::this_thread::yield();
  }
  receive();
}

void Channel::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      lost();
    }
  }
}

bool Channel::try_read(void* bytes, size_t length) {
  for (size_t done = 0; done < length;) {
    const ssize_t count = recv(socket_.get(), static_cast<char*>(bytes) + done, length - done, 0);
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool Channel::readable() const {
  pollfd event{socket_.get(), POLLIN, 0};
  return poll(&event, 1, 0) > 0;
}

void Channel::lost() const {
  if (peer_.empty()) {
    silence_errors();
  }
  fail(fmt::format("{} went away before the test ended; its own output may say why", peer_));
}

Channel::Watch::Watch(const Channel& channel)
    : stop_(eventfd(0, EFD_CLOEXEC), "make an eventfd"), thread_([this, &channel] {
        std::array<pollfd, 2> events{{{channel.socket_.get(), POLLRDHUP, 0}, {stop_.get(), POLLIN, 0}}};
        while (poll(events.data(), events.size(), -1) < 0 && errno == EINTR) {
        }
        if (events[0].revents != 0) {
          channel.lost();
        }
      }) {}

Channel::Watch::~Watch() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

}  // namespace tools::perftest
