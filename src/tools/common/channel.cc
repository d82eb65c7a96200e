#include "tools/common/channel.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace tools {
namespace {

constexpr timeval kGreetingTimeout{.tv_sec = 10, .tv_usec = 0};
// Of a word, and of the list.
constexpr uint32_t kMaxLength = 1 << 20;

std::string length_of(size_t size) {
  const uint32_t length = htonl(size);
  return {reinterpret_cast<const char*>(&length), sizeof(length)};
}

}  // namespace

bool Channel::greet(std::string_view greeting) {
  const auto limit_waits = [this](timeval limit) {
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
  };
  write(greeting);
  std::string answer(greeting.size(), '\0');
  limit_waits(kGreetingTimeout);
  const bool answered = try_read(answer.data(), answer.size());
  limit_waits({});
  return answered && answer == greeting;
}

void Channel::send(const Words& words) {
  std::string bytes = length_of(words.size());
  for (const std::string& word : words) bytes += length_of(word.size()) + word;
  write(bytes);
}

Words Channel::receive() {
  Words words(read_length());
  for (std::string& word : words) {
    word.resize(read_length());
    if (!try_read(word.data(), word.size())) lost();
  }
  return words;
}

void Channel::barrier(const std::function<void()>& idle) {
  send({});
  for (pollfd event{socket_.get(), POLLIN, 0}; idle && poll(&event, 1, 0) <= 0; std::this_thread::yield()) idle();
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

uint32_t Channel::read_length() {
  uint32_t length = 0;
  if (!try_read(&length, sizeof(length)) || ntohl(length) > kMaxLength) lost();
  return ntohl(length);
}

void Channel::lost() const {
  if (peer_.empty()) silence_errors();
  fail(fmt::format("{} went away before the test ended; its own output may say why", peer_));
}

Channel::Watch::Watch(const Channel& channel)
    : stop_(eventfd(0, EFD_CLOEXEC), "cannot make an eventfd"), thread_([this, &channel] {
        std::array<pollfd, 2> events{{{channel.socket_.get(), POLLRDHUP, 0}, {stop_.get(), POLLIN, 0}}};
        while (poll(events.data(), events.size(), -1) < 0 && errno == EINTR) {
        }
        if (events[0].revents != 0) channel.lost();
      }) {}

Channel::Watch::~Watch() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

std::array<int, 2> socket_pair() {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) fail_errno("make a socket pair");
  return sockets;
}

void Partner::join() const {
  if (int status = 0; waitpid(child, &status, 0) == child && status != 0) fail("the second process failed at its end");
}

Partner fork_partner(const std::string& name) {
  // A child would lose them if they were Descriptors already.
  const std::array<int, 2> sockets = socket_pair();
  const pid_t child = fork();
  if (child < 0) fail_errno("start " + name);
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(sockets[child == 0 ? 0 : 1]);
  return {child, Channel(ucs::Descriptor(sockets[child == 0 ? 1 : 0]), child == 0 ? "" : name)};
}

}  // namespace tools
