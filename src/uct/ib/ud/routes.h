// A port's address handles. On RoCE the kernel waits up to a second for a neighbour's answer before it makes one, so a
// thread of its own asks for each.
#pragma once

#include <pthread.h>

#include <map>

#include "uct/ib/paths.h"

namespace uct::ib {

class Routes : ucs::Pinned {
 public:
  Routes(const Device& device, const Port& port) : device_(device), port_(port) {}
  ~Routes();

  // Throws if there is none, with UCS_INPROGRESS if there may yet be.
  ibv_ah* find(const Path& path, const ucs::Settings& settings);

 private:
  struct Route {
    void create();
    bool has_ended(ud::Duration within);

    ibv_pd* domain = nullptr;
    ibv_ah_attr wanted{};
    std::optional<pthread_t> thread;  // While there is one, the rest is its own.
    Owned<ibv_ah> handle;
    int error = 0;
    ud::Time began, ended;
  };

  bool look_up(Route& route);

  const Device& device_;
  const Port& port_;
  std::map<std::tuple<uint16_t, uint16_t, decltype(ucs::IpAddress::bytes)>, Route> routes_;
  std::vector<Route*> awaited_;
};

}  // namespace uct::ib
