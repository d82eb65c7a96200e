#include "network.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

namespace api_test {
namespace {

int open_own_namespace() { return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC); }

bool shell(const std::string& command) { return std::system(("PATH=$PATH:/usr/sbin:/sbin; " + command).c_str()) == 0; }

int make_namespace() {
  const Fd home(open_own_namespace());
  checked(unshare(CLONE_NEWNET), "unshare");
  const int made = open_own_namespace();
  checked(setns(home, CLONE_NEWNET), "setns");
  return made;
}

// Takes this process off the machine's network. Returns why it cannot, or nothing.
std::string isolate() {
  if (!shell("command -v ip >/dev/null && command -v nft >/dev/null")) return "ip or nft is not installed";
  const std::string user = std::to_string(geteuid());
  if (unshare(CLONE_NEWNET) != 0) {
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return std::string("cannot make namespaces: ") + strerror(errno);
    std::ofstream("/proc/self/uid_map") << "0 " + user + " 1";
  }
  if (!shell("ip link add probe type veth && ip link add span type bridge && nft add table inet probe")) {
    return "this kernel offers no veth, bridge or nftables";
  }
  return {};
}

}  // namespace

Host::Host() : namespace_(make_namespace()) { run("ip link set lo up"); }

void Host::run(const std::string& command) const {
  const Visit visit(*this);
  if (!shell(command)) throw std::runtime_error("failed: " + command);
}

void Host::link(const Host& other, const std::string& device, const std::string& address,
                const std::string& others) const {
  const std::string place = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(other.namespace_);
  run("ip link add " + device + " type veth peer name " + device + " netns " + place);
  set_up(device, address);
  other.set_up(device, others);
  // The kernel notes the carrier a little later, and discards packets until then.
  for (const Host* host : {this, &other}) {
    host->run("for i in $(seq 300); do ip link show " + device +
              " | grep -q 'state UP' && exit; sleep 0.01; done; false");
  }
}

void Host::add_bridge(const std::string& device, const std::string& address) const {
  run("ip link add " + device + " type bridge");
  set_up(device, address);
}

void Host::set_up(const std::string& device, const std::string& address) const {
  const char* usable_at_once = address.find(':') != std::string::npos ? " nodad" : "";
  run("ip address add " + address + " dev " + device + usable_at_once + " && ip link set " + device + " up");
}

void Host::drop(const std::string& match) const {
  run("nft 'add table inet test; add chain inet test in { type filter hook input priority 0; }; add rule inet test "
      "in " +
      match + " drop'");
}

Host::Visit::Visit(const Host& host) : home_(open_own_namespace()) {
  checked(setns(host.namespace_, CLONE_NEWNET), "setns");
}

Host::Visit::~Visit() { EXPECT_EQ(setns(home_, CLONE_NEWNET), 0); }

void TwoHosts::SetUp() {
  if (on_valgrind()) GTEST_SKIP() << "these tests wait on the kernel's timers, which Valgrind does not slow down";
  static const std::string obstacle = isolate();
  if (!obstacle.empty()) GTEST_SKIP() << obstacle;
  here_.emplace();
  there_.emplace();
  visit_.emplace(*here_);
}

std::function<void(const Channel&)> TwoHosts::remote(std::function<void(const Channel&)> body) const {
  return [this, body = std::move(body)](const Channel& parent) {
    const Host::Visit visit(there());
    body(parent);
  };
}

std::unique_ptr<Worker> TwoHosts::remote_worker(const Config& config) const {
  const Host::Visit visit(there());
  return std::make_unique<Worker>(config);
}

}  // namespace api_test
