#include "sluice/group/http.h"

#include <curl/curl.h>

#include <sstream>

#include "sluice/core/failure.h"
#include "sluice/core/owned.h"
#include "sluice/core/system.h"

namespace sluice::detail {
namespace {

void start_curl() {
  static const CURLcode result = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (result != CURLE_OK) fail(UCS_ERR_IO_ERROR, "cannot start libcurl: {}", curl_easy_strerror(result));
}

std::string part_of(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  curl_url_get(url, part, &text, 0);
  return text != nullptr ? Owned<char, curl_free>(text).get() : std::string();
}

std::string etcd_url(const std::string& endpoint, bool wants_tls) {
  const Owned<CURLU, curl_url_cleanup> url(curl_url());
  const std::string whole =
      endpoint.find("://") != std::string::npos ? endpoint : (wants_tls ? "https://" : "http://") + endpoint;
  const bool parsed = curl_url_set(url.get(), CURLUPART_URL, whole.c_str(), CURLU_DISALLOW_USER) == CURLUE_OK;
  const std::string scheme = part_of(url.get(), CURLUPART_SCHEME), port = part_of(url.get(), CURLUPART_PORT);
  if (endpoint.find('@') != std::string::npos)
    fail(UCS_ERR_INVALID_PARAM, "give etcd's user and password apart from its endpoints");
  if (!parsed || (scheme != "http" && scheme != "https") || part_of(url.get(), CURLUPART_PATH) != "/") {
    fail(UCS_ERR_INVALID_PARAM, "'{}' is not an etcd endpoint such as https://host:2379", endpoint);
  }
  if (wants_tls && scheme == "http")
    fail(UCS_ERR_INVALID_PARAM, "TLS files are given, but '{}' is not https", endpoint);
  return fmt::format("{}://{}:{}", scheme, part_of(url.get(), CURLUPART_HOST), port.empty() ? "2379" : port);
}

}  // namespace

std::vector<std::string> etcd_urls(const EtcdOptions& options) {
  start_curl();
  std::vector<std::string> urls;
  std::istringstream list(options.endpoints);
  for (std::string item; std::getline(list, item, ',');) {
    item = trimmed(item);
    if (!item.empty()) urls.push_back(etcd_url(item, !options.ca_file.empty() || !options.cert_file.empty()));
  }
  if (urls.empty()) fail(UCS_ERR_INVALID_PARAM, "'{}' names no etcd endpoint", options.endpoints);
  return urls;
}

// The multi handle keeps the socket, and lets a request be waited for in slices.
class Http::Connection {
 public:
  explicit Connection(const EtcdOptions& options) {
    if (!multi_ || !easy_) throw std::bad_alloc();
    constexpr long kProbeSeconds = 2;
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_PROXY, "");  // A proxy for the web does not lead to the cluster.
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_TCP_KEEPALIVE, 1L);  // A watch may be silent for ever.
    set(CURLOPT_TCP_KEEPIDLE, kProbeSeconds);
    set(CURLOPT_TCP_KEEPINTVL, kProbeSeconds);
    set(CURLOPT_ERRORBUFFER, error_);
    set(CURLOPT_WRITEFUNCTION, &receive);
    if (!options.ca_file.empty()) set(CURLOPT_CAINFO, options.ca_file.c_str()), set(CURLOPT_CAPATH, nullptr);
    if (!options.cert_file.empty()) set(CURLOPT_SSLCERT, options.cert_file.c_str());
    if (!options.key_file.empty()) set(CURLOPT_SSLKEY, options.key_file.c_str());
  }
  ~Connection() { curl_multi_remove_handle(multi_.get(), easy_.get()); }

  Response post(const std::string& url, const std::string& authorization, const std::string& body,
                const Patience& patience, const Progress& progress) {
    // A member that has lost its leader then refuses, instead of serving a watch that nothing will reach.
    headers_.reset(curl_slist_append(nullptr, "Grpc-Metadata-hasleader: true"));
    curl_slist_append(headers_.get(), "Expect:");
    curl_slist_append(headers_.get(), "Content-Type: application/json");
    if (!authorization.empty()) curl_slist_append(headers_.get(), ("Authorization: " + authorization).c_str());
    response_ = {};
    error_[0] = '\0';
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_COPYPOSTFIELDS, body.c_str());
    set(CURLOPT_WRITEDATA, &response_.body);
    curl_multi_add_handle(multi_.get(), easy_.get());
    const CURLcode result = perform(patience, progress);
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &response_.status);
    curl_multi_remove_handle(multi_.get(), easy_.get());
    if (result != CURLE_OK) response_.failure = error_[0] != '\0' ? error_ : curl_easy_strerror(result);
    response_.untrusted = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CERTPROBLEM ||
                          result == CURLE_SSL_CACERT_BADFILE;
    return std::move(response_);
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  static size_t receive(char* data, size_t /*one*/, size_t size, void* to) noexcept {
    constexpr size_t kLongestBody = size_t{512} << 20;
    auto& body = *static_cast<std::string*>(to);
    return body.size() < kLongestBody && attempt([&] { body.append(data, size); }).ok() ? size : 0;
  }

  CURLcode perform(const Patience& patience, const Progress& progress) {
    for (int count = 0;;) {
      if (curl_multi_perform(multi_.get(), &count) != CURLM_OK) return CURLE_FAILED_INIT;
      if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) return done->data.result;
      if (!progress(response_.body)) return CURLE_OPERATION_TIMEDOUT;
      const auto slice = std::chrono::ceil<std::chrono::milliseconds>(patience.slice());
      curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(slice.count()), nullptr);
    }
  }

  Response response_;
  char error_[CURL_ERROR_SIZE] = "";
  Owned<curl_slist, curl_slist_free_all> headers_;
  Owned<CURLM, curl_multi_cleanup> multi_{curl_multi_init()};
  Owned<CURL, curl_easy_cleanup> easy_{curl_easy_init()};
};

Http::Http(const EtcdOptions& options) : options_(options) { start_curl(); }

Http::~Http() = default;

Http::Response Http::post(const std::string& url, const std::string& authorization, const std::string& body,
                          const Patience& patience, const Progress& progress) {
  std::unique_ptr<Connection> connection;
  if (const std::lock_guard held(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!connection) connection = std::make_unique<Connection>(options_);
  Response response = connection->post(url, authorization, body, patience, progress);
  const std::lock_guard held(mutex_);
  idle_.push_back(std::move(connection));
  return response;
}

}  // namespace sluice::detail
