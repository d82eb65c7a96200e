#include "sluice/group/etcd_client.h"

#include <openssl/evp.h>

#include <nlohmann/json.hpp>

#include "sluice/core/failure.h"
#include "sluice/core/system.h"

namespace sluice::detail::etcd {

using nlohmann::json;

struct Client::Json {
  json value;
};

namespace {

// gRPC's status codes, which the gateway passes on.
enum Code : uint8_t {
  kCancelled = 1,
  kUnknownCause = 2,
  kLate = 4,
  kNotFound = 5,
  kDenied = 7,
  kInternal = 13,
  kUnavailable = 14,
  kUnauthenticated = 16
};

// After this, a silent endpoint is given up for the next.
constexpr std::chrono::seconds kLongestTry{5};

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

// The gateway leaves out whatever is empty or zero, and writes 64-bit numbers as strings.
const json& field(const json& object, const char* name) {
  static const json absent;
  const auto found = object.find(name);
  return found != object.end() ? *found : absent;
}

std::string text_in(const json& object, const char* name) {
  const json& text = field(object, name);
  return text.is_string() ? text.get<std::string>() : "";
}

int64_t number_in(const json& object, const char* name) {
  const json& number = field(object, name);
  return number.is_number_integer() ? number.get<int64_t>() : std::strtoll(text_in(object, name).c_str(), nullptr, 10);
}

std::string bytes_in(const json& object, const char* name) {
  const std::string text = text_in(object, name);
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (size < padding) fail(UCS_ERR_IO_ERROR, "etcd sent a {} that is not base64", name);
  bytes.resize(size - padding);
  return bytes;
}

Entry entry_from(const json& pair) {
  return {bytes_in(pair, "key"), bytes_in(pair, "value"), number_in(pair, "mod_revision"), number_in(pair, "version"),
          number_in(pair, "lease")};
}

json json_for(const Keys& keys) {
  json range;
  range["key"] = to_base64(keys.key);
  if (keys.prefix) range["range_end"] = to_base64(keys.key.substr(0, keys.key.size() - 1) + char{'/' + 1});
  return range;
}

json json_for(const Condition& condition) {
  static constexpr const char* kTargets[] = {"MOD", "VERSION", "LEASE"};
  static constexpr const char* kFields[] = {"mod_revision", "version", "lease"};
  json compare = json_for(condition.keys);
  compare["target"] = std::string(kTargets[condition.field]);
  compare["result"] = std::string(condition.greater ? "GREATER" : "EQUAL");
  compare[kFields[condition.field]] = std::to_string(condition.value);
  return compare;
}

json json_for(const Step& step) {
  json details = json_for(step.keys), request;
  if (step.kind == Step::kReadNames) details["keys_only"] = true;
  if (step.kind == Step::kCount) details["count_only"] = true;
  if (step.kind == Step::kPut) details["value"] = to_base64(step.value), details["lease"] = std::to_string(step.lease);
  request[step.kind == Step::kPut      ? "request_put"
          : step.kind == Step::kDelete ? "request_delete_range"
                                       : "request_range"] = std::move(details);
  return request;
}

json json_for_lease(int64_t lease) {
  json request;
  request["ID"] = std::to_string(lease);
  return request;
}

// What a response says has gone wrong. A stream wraps its error.
struct Refusal {
  Refusal(const Http::Response& response, const json& body) {
    const json& error = field(body, "error").is_object() ? field(body, "error") : body;
    code = number_in(error, "code") | number_in(error, "grpc_code");
    text = !response.failure.empty() ? response.failure : text_in(error, "message");
    const bool understood = response.failure.empty() && body.is_object();
    if (text.empty() && (!understood || response.status != 200)) {
      text = fmt::format("HTTP status {}, '{:.200}'", response.status, trimmed(response.body));
    }
    passing = code == kCancelled || code == kUnknownCause || code == kLate || code == kInternal ||
              code == kUnavailable || says("too many requests") || !response.failure.empty() ||
              (!understood && response.status >= 500);
  }

  bool says(std::string_view words) const { return text.find(words) != std::string::npos; }
  bool wants_token() const {
    return code == kUnauthenticated || says("user name is empty") || says("auth store is old");
  }
  ucs_status_t status() const {
    if (says("lease already exists")) return UCS_ERR_ALREADY_EXISTS;
    if (code == kNotFound && says("lease")) return UCS_ERR_NO_ELEM;
    return code == kDenied || wants_token() || says("authentication failed") ? UCS_ERR_REJECTED : UCS_ERR_IO_ERROR;
  }

  int64_t code;
  std::string text;  // Empty if all is well.
  bool passing;
};

}  // namespace

std::string Client::token() {
  const std::lock_guard held(mutex_);
  return token_;
}

void Client::authenticate(const Patience& patience) {
  if (options_.user.empty()) fail(UCS_ERR_REJECTED, "etcd wants a user: set SLUICE_ETCD_USER and SLUICE_ETCD_PASSWORD");
  Json request;
  request.value["name"] = options_.user;
  request.value["password"] = options_.password;
  std::string token = text_in(call("auth/authenticate", request, patience, false).value, "token");
  if (token.find_first_of("\r\n") != std::string::npos) fail(UCS_ERR_IO_ERROR, "etcd sent a malformed token");
  const std::lock_guard held(mutex_);
  token_ = std::move(token);
}

// A failure moves every request on to the next endpoint, watches too, as they cannot tell silence from death.
Http::Response Client::try_call(size_t endpoint, const char* path, const std::string& body, const std::string& token,
                                const Patience& patience, std::string_view obstacle) {
  const Deadline give_up = deadline_after(urls_.size() > 1 ? kLongestTry : 4 * kLongestTry);
  return http_.post(urls_[endpoint] + "/v3/" + path, token, body, patience, [&](std::string& /*so_far*/) {
    if (patience.expired()) return false;
    patience.check(obstacle);
    return current_ == endpoint && Clock::now() < give_up;
  });
}

Client::Json Client::call(const char* path, const Json& request, const Patience& patience, bool as_user) {
  const std::string body = request.value.dump(-1, ' ', false, json::error_handler_t::replace);
  std::string obstacle = "etcd does not answer";
  size_t untrusted = 0;
  for (Duration delay{};; patience.pause(delay, obstacle)) {
    size_t endpoint = current_;
    const Http::Response response = try_call(endpoint, path, body, as_user ? token() : "", patience, obstacle);
    Json reply{json::parse(response.body, nullptr, false)};
    const Refusal refusal(response, reply.value);
    if (refusal.text.empty()) return reply;
    untrusted = response.untrusted ? untrusted + 1 : 0;
    if (untrusted == urls_.size())
      fail(UCS_ERR_INVALID_PARAM, "no TLS connection to {}: {}", urls_[endpoint], refusal.text);
    // Running out of time says less than the failure before it.
    if (!patience.expired() || delay == Duration::zero())
      obstacle = fmt::format("etcd at {}: {}", urls_[endpoint], refusal.text);
    if (as_user && refusal.wants_token()) {
      authenticate(patience);
    } else if (refusal.passing) {
      current_.compare_exchange_strong(endpoint, (endpoint + 1) % urls_.size());
    } else {
      fail(refusal.status(), "etcd at {}: {}", urls_[endpoint], refusal.text);
    }
  }
}

Transacted Client::transact(const std::vector<Condition>& conditions, const std::vector<Step>& then,
                            const std::vector<Step>& otherwise, const Patience& patience) {
  Json request;
  for (const Condition& condition : conditions) request.value["compare"].push_back(json_for(condition));
  for (const Step& step : then) request.value["success"].push_back(json_for(step));
  for (const Step& step : otherwise) request.value["failure"].push_back(json_for(step));
  const json reply = call("kv/txn", request, patience).value;
  const json& held = field(reply, "succeeded");
  Transacted result{held.is_boolean() && held.get<bool>(), number_in(field(reply, "header"), "revision"), {}};
  for (const json& response : field(reply, "responses")) {
    const json& range = field(response, "response_range");
    Found& found = result.found.emplace_back();
    found.count = number_in(range, "count");
    for (const json& pair : field(range, "kvs")) found.entries.push_back(entry_from(pair));
  }
  if (result.found.size() != (result.held ? then : otherwise).size()) {
    fail(UCS_ERR_IO_ERROR, "what answers at {} is not etcd v3", urls_[current_]);
  }
  return result;
}

void Client::grant(int64_t lease, int64_t seconds, const Patience& patience) {
  Json request{json_for_lease(lease)};
  request.value["TTL"] = std::to_string(seconds);
  const Status status = attempt([&] { call("lease/grant", request, patience); });
  if (status.code() != UCS_ERR_ALREADY_EXISTS) status.check();
}

void Client::keep_alive(int64_t lease, const Patience& patience) {
  if (number_in(field(call("lease/keepalive", {json_for_lease(lease)}, patience).value, "result"), "TTL") <= 0) {
    fail(UCS_ERR_NO_ELEM, "etcd no longer has the lease");
  }
}

void Client::revoke(int64_t lease, const Patience& patience) {
  call("lease/revoke", {json_for_lease(lease)}, patience);
}

bool Client::watch(const Keys& keys, int64_t revision, const Patience& patience, std::string_view obstacle,
                   const std::function<bool(const Entry&)>& on_change) {
  json request;
  request["create_request"] = json_for(keys);
  request["create_request"]["start_revision"] = std::to_string(revision + 1);
  const size_t endpoint = current_;
  bool satisfied = false;
  // The stream has one message to a line.
  http_.post(urls_[endpoint] + "/v3/watch", token(), request.dump(), patience, [&](std::string& stream) {
    size_t start = 0;
    for (size_t end = 0; (end = stream.find('\n', start)) != std::string::npos; start = end + 1) {
      const json message = json::parse(stream.substr(start, end - start), nullptr, false);
      const json& result = field(message, "result");
      if (!result.is_object() || !field(result, "canceled").is_null()) return false;
      for (const json& event : field(result, "events")) {
        if ((satisfied = on_change(entry_from(field(event, "kv"))))) return false;
      }
    }
    stream.erase(0, start);
    patience.check(obstacle);
    return current_ == endpoint;
  });
  return satisfied;
}

}  // namespace sluice::detail::etcd
