#include "ucp/monitor/advisor.h"

#include "ucs/log/log.h"
#include "ucs/log/sink.h"

namespace ucp {

Advisor::Advisor(const std::string& setting) : takes_offers_(setting == "auto") {
  if (takes_offers_ || setting == "none") return;
  std::vector<std::string> complaints;
  adopt(ucs::hints::load(ucs::log::expand_path(setting), complaints), complaints);
}

bool Advisor::offer(std::string_view text) {
  std::vector<std::string> complaints;
  return takes_offers_ && adopt(ucs::hints::parse(text, "sluice tune", complaints), complaints);
}

bool Advisor::adopt(std::optional<ucs::hints::Hints> hints, const std::vector<std::string>& complaints) {
  for (const std::string& complaint : complaints) ucs::log::warn("{}", complaint);
  if (!hints) return false;
  const std::lock_guard held(mutex_);
  hints_ = std::move(*hints);
  expires_ = hints_.expires;
  ++edition_;
  return true;
}

[[gnu::cold]] void Advisor::expire() noexcept {
  {
    const std::lock_guard held(mutex_);
    if (expires_ == 0 || std::time(nullptr) < expires_) return;
    hints_.list.clear();
    expires_ = 0;
    ++edition_;
  }
  ucs::log::diag("the hints have expired, and the defaults hold again");
}

ucs::hints::Ranking Advisor::ranking(const uct::LaneTraits& lane) noexcept {
  const std::lock_guard held(mutex_);
  return hints_.rank(lane.transport, lane.device);
}

size_t Advisor::hints_in_force() {
  edition();
  const std::lock_guard held(mutex_);
  return hints_.list.size();
}

}  // namespace ucp
