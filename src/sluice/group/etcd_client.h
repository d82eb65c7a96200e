// etcd v3 through its JSON gateway. A request is repeated, at one endpoint after another, until it is answered or its
// patience ends, so it must be safe to repeat. All calls throw, and any thread may make them.
#pragma once

#include <atomic>

#include "sluice/group/http.h"

namespace sluice::detail::etcd {

// One key, or all that begin with it, in which case it ends with '/'.
struct Keys {
  std::string key;
  bool prefix = false;
};

struct Entry {
  std::string key, value;
  int64_t modified = 0, version = 0, lease = 0;  // A deletion has version 0.
};

// Holds for each of the keys. A missing key, or an empty range, has zeros.
struct Condition {
  enum Field : uint8_t { kModified, kVersion, kLease };
  Keys keys;
  Field field;
  int64_t value;
  bool greater = false;  // Or else equal.
};

struct Step {
  // Not every etcd gives the leases with the names.
  enum Kind : uint8_t { kRead, kReadNames, kCount, kPut, kDelete };
  Kind kind;
  Keys keys;
  std::string_view value{};
  int64_t lease = 0;
};

struct Found {
  std::vector<Entry> entries;
  int64_t count = 0;
  Entry first() const { return entries.empty() ? Entry() : entries.front(); }
};

struct Transacted {
  bool held = false;
  int64_t revision = 0;
  std::vector<Found> found;  // For each step that was taken.
};

class Client {
 public:
  explicit Client(const EtcdOptions& options) : options_(options), urls_(etcd_urls(options)), http_(options) {}

  Transacted transact(const std::vector<Condition>& conditions, const std::vector<Step>& then,
                      const std::vector<Step>& otherwise, const Patience& patience);

  // A lease that etcd no longer has gives UCS_ERR_NO_ELEM, here and in a put.
  void grant(int64_t lease, int64_t seconds, const Patience& patience);
  void keep_alive(int64_t lease, const Patience& patience);
  void revoke(int64_t lease, const Patience& patience);

  // Gives `on_change` the changes after `revision`, until it returns true. Returns false if the watch breaks first, and
  // the caller must then read afresh.
  bool watch(const Keys& keys, int64_t revision, const Patience& patience, std::string_view obstacle,
             const std::function<bool(const Entry&)>& on_change);

 private:
  struct Json;

  Json call(const char* path, const Json& request, const Patience& patience, bool as_user = true);
  Http::Response try_call(size_t endpoint, const char* path, const std::string& body, const std::string& token,
                          const Patience& patience, std::string_view obstacle);
  void authenticate(const Patience& patience);
  std::string token();

  const EtcdOptions& options_;
  const std::vector<std::string> urls_;
  Http http_;
  std::atomic<size_t> current_{0};
  std::mutex mutex_;
  std::string token_;
};

}  // namespace sluice::detail::etcd
