// A job on either store, whose members are threads or processes.
#pragma once

#include "test/sluice/support.h"

namespace sluice::test {

// A member in this process. Its events are kept as texts such as "lost 2".
struct Local {
  explicit Local(GroupOptions options);

  Mailbox<std::string> events;
  Worker worker = make_worker();
  Group group;
};

using Locals = std::vector<std::unique_ptr<Local>>;

// Connects them all at once, each from a thread of its own, and throws if one fails.
Locals connect_all(const std::vector<GroupOptions>& options);

class Job {
 public:
  // With no URL, the coordinator is the store.
  explicit Job(std::string etcd_url = "");

  // Rather than a missed heartbeat, only a broken connection or the end of the test ends a member of these.
  GroupOptions options(std::optional<unsigned> rank, std::optional<unsigned> size) const;
  Locals connect(unsigned size) const;
  Strings variables(unsigned rank, unsigned size) const;
  // A process that prints its rank and its events, and answers tagged messages with `word`. It is given up after 2 s.
  Process spawn(unsigned rank, unsigned size, const std::string& word = "") const;
  static void make_hasty(GroupOptions& options);

 private:
  Port port_;
  std::string etcd_url_, name_;
};

// One for all tests that do it no harm.
Etcd& shared_etcd();

// Runs each test on the coordinator and on etcd.
class OnEachStore : public testing::TestWithParam<std::string> {
 protected:
  static bool on_etcd() { return GetParam() == "etcd"; }

  Job job{on_etcd() ? shared_etcd().url() : ""};
};

inline auto stores() { return testing::Values("coordinator", "etcd"); }

}  // namespace sluice::test
