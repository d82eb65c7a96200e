#include "ucp/cm/desk.h"

#include "ucp/core/worker.h"

namespace ucp::cm {

// TCP comes first unless the user says otherwise: it fails at once where RDMA could only time out, and its socket can
// become the lane.
std::vector<Way> ways_in(const ucs::Settings& settings) {
  const ucs::NameList& list = settings.sockaddr_transports;
  std::vector<Way> ways;
  for (const std::string& name : list.negated ? std::vector<std::string>{"tcp", "rdmacm"} : list.names) {
    if (list.allows(name)) ways.push_back(name == "tcp" ? Way::kTcp : Way::kRdmacm);
  }
  if (ways.empty()) throw ucs::Error(UCS_ERR_UNSUPPORTED, "UCX_SOCKADDR_TLS_PRIORITY allows neither tcp nor rdmacm");
  return ways;
}

uct::Connector* Desk::rdmacm(Worker& worker) {
  try {
    if (!rdmacm_ && no_rdmacm_.empty()) rdmacm_ = uct::open_rdmacm(worker);
  } catch (const ucs::Error& error) {
    if (error.status() != UCS_ERR_UNREACHABLE) throw;
    no_rdmacm_ = error.what();
  }
  return rdmacm_.get();
}

}  // namespace ucp::cm
