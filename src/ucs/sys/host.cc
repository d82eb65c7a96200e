#include "ucs/sys/host.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <boost/container_hash/hash.hpp>
#include <cerrno>
#include <charconv>
#include <string>

#include "ucs/sys/descriptor.h"
#include "ucs/util/error.h"

namespace ucs {
namespace {

// Empty, with errno set, if it cannot be read.
std::string start_of_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  const ssize_t size = file ? read(file.get(), text.data(), text.size()) : 0;
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

// Takes no descriptor. False only for a thread that has ended.
bool has_address_space(pid_t thread) {
  char byte = 0;
  const iovec here{&byte, 1}, nowhere{nullptr, 1};
  return process_vm_readv(thread, &here, 1, &nowhere, 1, 0) >= 0 || errno != ESRCH;
}

}  // namespace

uint64_t boot_id() {
  static const uint64_t id = [] {
    const std::string text = start_of_file("/proc/sys/kernel/random/boot_id");
    return text.empty() ? 0 : boost::hash_value(text);
  }();
  return id;
}

uint64_t namespace_id(const char* kind) {
  struct stat facts {};
  return stat(fmt::format("/proc/thread-self/ns/{}", kind).c_str(), &facts) == 0 ? facts.st_ino : 0;
}

bool procfs_is_ours() {
  std::array<char, 16> link{};
  return readlink("/proc/self", link.data(), link.size() - 1) > 0 && std::to_string(getpid()) == link.data();
}

bool thread_may_be_inside(pid_t thread, long system_call) {
  const auto fact = [thread](const char* name) {
    return start_of_file(fmt::format("/proc/{0}/task/{0}/{1}", thread, name));
  };
  const std::string stat = fact("stat");
  if (stat.empty()) return errno != ENOENT && errno != ESRCH && has_address_space(thread);
  // The state follows the command name, which is in parentheses and may hold any character.
  const size_t state = stat.rfind(')') + 2;
  if (state >= stat.size()) return true;
  if (stat[state] != 'S') return std::string_view("TtZX").find(stat[state]) == std::string_view::npos;
  // A page fault that userfaultfd serves sleeps in this state, in the middle of the call.
  const std::string call = fact("syscall");
  long number = system_call;
  std::from_chars(call.data(), call.data() + call.size(), number);
  if (number != system_call) return false;
  // A thread of a frozen control group rests on its way out of the kernel, and still shows its last call.
  const std::string place = fact("wchan");
  return !place.starts_with("do_freezer_trap") && !place.starts_with("get_signal");
}

uint64_t random_word() {
  uint64_t word = 0;
  if (getentropy(&word, sizeof word) != 0) throw_errno("cannot get random bytes");
  return word;
}

}  // namespace ucs
