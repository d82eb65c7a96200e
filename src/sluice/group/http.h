// HTTP POSTs through libcurl, on connections that are kept for the next. Any thread may make one.
#pragma once

#include <sluice/group.hpp>

#include <mutex>

#include "sluice/group/patience.h"

namespace sluice::detail {

class Http {
 public:
  struct Response {
    std::string failure;     // Why there is no response.
    bool untrusted = false;  // That is a certificate, so another try at this server is useless.
    long status = 0;
    std::string body;
  };

  // Runs whenever the request has been waited for, and may consume the body so far. False ends the request.
  using Progress = std::function<bool(std::string& body)>;

  explicit Http(const EtcdOptions& options);
  ~Http();

  // Throws what `progress` throws.
  Response post(const std::string& url, const std::string& authorization, const std::string& body,
                const Patience& patience, const Progress& progress);

 private:
  class Connection;

  const EtcdOptions& options_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

// "http[s]://host:port" for each of the comma-separated endpoints. Throws.
std::vector<std::string> etcd_urls(const EtcdOptions& options);

}  // namespace sluice::detail
