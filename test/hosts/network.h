// Hosts made of network namespaces, with no link to the machine's own network.
#pragma once

#include <optional>
#include <string>

#include "ucp/support/op.h"
#include "ucp/support/process.h"

namespace api_test {

class Host : Pinned {
 public:
  Host();

  // Runs a shell command there, and ends the test if it fails.
  void run(const std::string& command) const;
  // Joins the two by a cable whose ends are both named `device`. The addresses have a prefix length.
  void link(const Host& other, const std::string& device, const std::string& address, const std::string& others) const;
  // A bridge that leads nowhere, like that of a container runtime.
  void add_bridge(const std::string& device, const std::string& address) const;
  // Drops the arriving packets that match an nftables expression, until heal().
  void drop(const std::string& match) const;
  void heal() const { run("nft flush ruleset"); }

  // Within its scope this thread is on that host. A context's own thread stays where it was started.
  class Visit : Pinned {
   public:
    explicit Visit(const Host& host);
    ~Visit();

   private:
    Fd home_;
  };

 private:
  void set_up(const std::string& device, const std::string& address) const;

  Fd namespace_;
};

// Two hosts on one cable. The test runs on the first.
class TwoHosts : public testing::Test {
 protected:
  void SetUp() override;

  const Host& here() const { return *here_; }
  const Host& there() const { return *there_; }
  void connect_by_ipv4() const { here().link(there(), "eth0", "10.0.0.1/24", "10.0.0.2/24"); }
  // A process on the other host.
  std::function<void(const Channel&)> remote(std::function<void(const Channel&)> body) const;
  // A worker of this process, on the other host.
  std::unique_ptr<Worker> remote_worker(const Config& config) const;

  Config config_ = Config(Transport::kAll).with("NET_DEVICES", "all").with_errors();

 private:
  std::optional<Host> here_, there_;
  std::optional<Host::Visit> visit_;
};

}  // namespace api_test
