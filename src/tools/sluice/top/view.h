// A survey as tables, JSON or Prometheus text. Whatever a process has named stays text in each.
#pragma once

#include "tools/sluice/top/survey.h"

namespace tools::top {

// Rates are those since `before`. The busiest rows come first, and those that do not fit in `height` are counted.
Words tables_of(const Survey& now, const Survey& before, size_t height = SIZE_MAX);
std::string json_of(const Survey& now, const Survey& before);
std::string prometheus_of(const Survey& now);

}  // namespace tools::top
