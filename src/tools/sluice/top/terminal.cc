#include "tools/sluice/top/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace tools::top {
namespace {

void show(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

winsize window() {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_row != 0 && size.ws_col != 0 ? size : winsize{24, 80, 0, 0};
}

}  // namespace

bool Terminal::present() {
  const char* kind = std::getenv("TERM");
  return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 && kind != nullptr && std::string_view(kind) != "dumb";
}

Terminal::Terminal() {
  sigset_t taken;
  sigemptyset(&taken);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH}) sigaddset(&taken, signal);
  signals_ = ucs::Descriptor(signalfd(-1, &taken, SFD_CLOEXEC), "cannot watch for signals");
  tcdrain(STDIN_FILENO);  // A background job stops here, before it can take the shell's modes for the original ones.
  tcgetattr(STDIN_FILENO, &original_);
  sigprocmask(SIG_BLOCK, &taken, nullptr);
  enter();
}

// The alternate screen, with no cursor.
void Terminal::enter() const {
  termios by_key = original_;
  by_key.c_lflag &= ~(ICANON | ECHO);
  by_key.c_cc[VMIN] = 1;
  tcsetattr(STDIN_FILENO, TCSANOW, &by_key);
  show("\033[?1049h\033[?25l");
}

void Terminal::leave() const {
  show("\033[?25h\033[?1049l");
  tcsetattr(STDIN_FILENO, TCSAFLUSH, &original_);
}

size_t Terminal::height() const { return window().ws_row; }

void Terminal::draw(const Words& lines) const {
  const winsize size = window();
  std::string text;
  for (size_t row = 0; row < size.ws_row; ++row) {
    text += "\033[" + std::to_string(row + 1) + "H\033[K";
    if (row >= lines.size()) continue;
    const std::string& line = lines[row];  // Half of a number would be a wrong one.
    text +=
        line.size() <= size.ws_col ? line : line.substr(0, std::min<size_t>(line.rfind(' ', size.ws_col), size.ws_col));
  }
  show(text);
}

Terminal::Event Terminal::wait_until(std::chrono::steady_clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  std::array<pollfd, 2> watches{{{signals_.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
  if (poll(watches.data(), watches.size(), std::max(static_cast<int>(left.count()), 0)) <= 0) return Event::kTime;
  if (watches[0].revents == 0) {
    char key = 0;
    return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q' ? Event::kQuit : Event::kRedraw;
  }
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) < 0) return Event::kQuit;
  if (signal.ssi_signo == SIGTSTP) {
    // By that same signal, which does nothing where no shell could continue the process.
    leave();
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, nullptr);
    sigprocmask(SIG_BLOCK, &stop, nullptr);
    enter();
  } else if (signal.ssi_signo != SIGWINCH) {
    return Event::kQuit;
  }
  return Event::kRedraw;
}

}  // namespace tools::top
