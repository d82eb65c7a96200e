// Descriptions for people, in the comment-like layout that UCX's print calls use and clients scan.
#pragma once

#include <string>

namespace ucp {

class Context;
class Endpoint;
class Request;
class Worker;
struct Region;

std::string describe(const Context& context);
std::string describe(Worker& worker);
std::string describe(Endpoint& endpoint);
std::string describe(Region& region);

// One line, shorter than this.
inline constexpr size_t kMaxRequestDescription = 128;
std::string describe(const Request& request);

// For UCX_PROTO_INFO.
void log_protocols(Endpoint& endpoint);

}  // namespace ucp
