// What a process's workers share: settings, the choice of transports, mapped memory and the service
// thread. Thread-safe, and nothing in it is locked on the data path.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "ucp/core/request.h"
#include "ucp/monitor/monitor.h"
#include "ucp/rma/region.h"
#include "ucs/async/service_thread.h"
#include "ucs/config/settings.h"
#include "uct/registry.h"

struct ucp_context {};

namespace ucp {

class Context final : public ucp_context, public std::enable_shared_from_this<Context>, ucs::Pinned {
 public:
  // It lives until release() is called and its last worker is gone.
  static Context& create(const ucp_params_t& params, const ucs::Settings& settings, unsigned api_minor);
  void release() { const auto last_use = std::move(self_); }

  Context(const ucp_params_t& params, ucs::Settings settings, unsigned api_minor);

  static Context& of(ucp_context_h handle) { return *static_cast<Context*>(handle); }

  const ucs::Settings& settings() const { return settings_; }
  uint64_t features() const { return features_; }
  const RequestArea& request_area() const { return request_area_; }
  const std::string& name() const { return name_; }
  const std::vector<uct::Selected>& components() const { return components_; }
  RegionTable& regions() { return regions_; }
  // Started by the first caller.
  ucs::ServiceThread& service();
  // Each worker calls the first before it uses the second.
  Monitor& start_monitor();
  Monitor& monitor() { return *monitor_; }
  Advisor& advisor() { return advisor_; }

  // It came through a fork, and is the parent's to use and to destroy.
  bool inherited() const { return generation_ != ucs::fork_generation(); }

  // Throws unless the type is host memory or unknown, as the user's version of the headers numbers them.
  void require_host_memory(ucs_memory_type_t type) const;

 private:
  ucs::Settings settings_;
  uint64_t features_ = 0;
  RequestArea request_area_;
  std::string name_;
  unsigned api_minor_;
  unsigned generation_ = ucs::fork_generation();
  std::vector<uct::Selected> components_;
  RegionTable regions_{components_};
  Advisor advisor_{settings_.hints};
  std::mutex service_mutex_;
  std::optional<ucs::ServiceThread> service_;
  std::optional<Monitor> monitor_;
  std::shared_ptr<Context> self_;
};

}  // namespace ucp
