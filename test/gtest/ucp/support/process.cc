// Forked peers and the channel to them.
#include "process.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <stdexcept>

namespace api_test {

void Channel::write(View message) const { checked(::send(fd, message.data(), message.size(), MSG_NOSIGNAL), "send"); }

Bytes Channel::read() const {
  progress_until([this] { return readable(fd); });
  Bytes message(8 * kKiB);
  message.resize(checked(recv(fd, message.data(), message.size(), 0), "recv"));
  if (message.empty()) throw std::runtime_error("the other process has gone");
  return message;
}

uint64_t Channel::read_word() const {
  uint64_t word = 0;
  memcpy(&word, read().data(), sizeof(word));
  return word;
}

Bytes Channel::exchange(const Worker& worker) const {
  write(worker.address());
  return read();
}

void Channel::await_idle() const {
  // Outlasts the other side's deadline, so that a wait which needs this process fails there.
  if (!readable(fd, deadline_ms(2 * kDeadlineSeconds))) throw std::runtime_error("the other process is silent");
  await();
}

Child::Child(const std::function<void(const Channel&)>& body) {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "socketpair");
  fd = ends[0];
  const Fd childs_end(ends[1]);
  const pid_t parent = getpid();
  checked(fflush(nullptr), "fflush");
  pid_ = checked(fork(), "fork");
  if (pid_ != 0) return;

  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
  ::close(fd);
  const Driving no_inherited_workers{};
  report_exceptions([&] { body(Channel{childs_end}); });
  _exit(fflush(nullptr) != 0 || testing::Test::HasFailure() ? 1 : 0);
}

Child::~Child() {
  kill();
  ::close(fd);
}

void Child::join() {
  int status = 0;
  progress_until([&] { return checked(waitpid(pid_, &status, WNOHANG), "waitpid") != 0; });
  pid_ = 0;
  EXPECT_EQ(status, 0) << "the child process failed";
}

void Child::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

}  // namespace api_test
