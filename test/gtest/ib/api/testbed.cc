#include "ib/api/testbed.h"

#include <net/if.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "ib/test_fabric.h"

namespace api_test {
namespace {

std::mutex fabric_mutex;
std::optional<test_verbs::TestFabric> default_fabric;
std::atomic<size_t> contexts_made;

class FabricRemover : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    default_fabric.reset();
    contexts_made = 0;
  }
};

const bool kTestbedIsSetUp = [] {
  testing::UnitTest::GetInstance()->listeners().Append(new FabricRemover);
  // A child's first context is then on the other port than its parent's next.
  pthread_atfork(nullptr, nullptr, [] { ++contexts_made; });
  next_rdma_port = [] {
    use_rdma();
    return port_name(contexts_made++ % 2);
  };
  return true;
}();

std::string device_name(size_t port) { return port_name(port).substr(0, port_name(port).find(':')); }

template <typename Value>
Value read_value(const std::filesystem::path& file) {
  Value value{};
  std::ifstream(file) >> value;
  return value;
}

std::filesystem::path port_directory(size_t port) {
  const std::string number = port_name(port).substr(device_name(port).size() + 1);
  return "/sys/class/infiniband/" + device_name(port) + "/ports/" + number;
}

// Soft-RoCE's own counters include what never leaves the device, so its network interface is asked.
std::string software_interface(size_t port) {
  return read_value<std::string>("/sys/class/infiniband/" + device_name(port) + "/parent");
}

uint64_t real_counter(size_t port, const char* of_interface, const char* of_adapter, uint64_t adapter_unit) {
  const std::string interface = software_interface(port);
  if (interface.empty()) return adapter_unit * read_value<uint64_t>(port_directory(port) / "counters" / of_adapter);
  return read_value<uint64_t>("/sys/class/net/" + interface + "/statistics/" + of_interface);
}

uint64_t bytes_sent(size_t port) {
  if (test_verbs::on_real_devices()) return real_counter(port, "tx_bytes", "port_xmit_data", 4);
  const test_verbs::Counters counters = test_verbs::counters(device_name(port));
  return counters.sent_bytes + counters.read_bytes + counters.written_bytes;
}

void switch_link(size_t port, bool up) {
  if (!test_verbs::on_real_devices()) return test_verbs::set_link(device_name(port), up);
  const Fd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  software_interface(port).copy(request.ifr_name, IFNAMSIZ - 1);
  checked(ioctl(control, SIOCGIFFLAGS, &request), "SIOCGIFFLAGS");
  request.ifr_flags = static_cast<short>(up ? request.ifr_flags | IFF_UP : request.ifr_flags & ~IFF_UP);
  checked(ioctl(control, SIOCSIFFLAGS, &request), "SIOCSIFFLAGS");
  if (!up) return;
  // Both ports come back a moment later, and so do their addresses.
  progress_until([&] {
    return read_value<int>(port_directory(port) / "state") == 4 &&
           read_value<int>(port_directory(port ^ 1) / "state") == 4 &&
           !read_value<std::string>(port_directory(port) / "gid_attrs/types/1").empty();
  });
  // The kernel handles one change of carrier a second, and until then drops what the interface sends.
  const auto carrying = std::chrono::steady_clock::now() + std::chrono::milliseconds(1500);
  progress_until([&] { return std::chrono::steady_clock::now() > carrying; });
}

}  // namespace

void use_rdma() {
  const std::scoped_lock lock(fabric_mutex);
  if (!test_verbs::has_devices()) default_fabric.emplace(test_verbs::Plan(4, 2));
}

uint64_t packets_sent(size_t port) {
  if (test_verbs::on_real_devices()) return real_counter(port, "tx_packets", "port_xmit_packets", 1);
  const test_verbs::Counters counters = test_verbs::counters(device_name(port));
  return counters.rc_packets + counters.ud_packets;
}

uint64_t bytes_on_rail(size_t rail) { return bytes_sent(2 * rail) + bytes_sent(2 * rail + 1); }

CutLink::CutLink(size_t port) : port_(port) { switch_link(port, false); }

CutLink::~CutLink() {
  report_exceptions([&] { switch_link(port_, true); });
}

}  // namespace api_test
