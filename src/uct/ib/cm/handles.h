// Owners of librdmacm's objects.
#pragma once

#include <rdma/rdma_cma.h>

#include <memory>

#include "uct/ib/verbs/handle.h"

namespace uct::ib::cm {

template <auto kDestroy>
struct DestroyWith {
  void operator()(auto* object) const { kDestroy(object); }
};

template <typename T, auto kDestroy>
using Handle = std::unique_ptr<T, DestroyWith<kDestroy>>;

using Id = Handle<rdma_cm_id, rdma_destroy_id>;

// What the context of every identifier points to.
class IdOwner {
 public:
  virtual ~IdOwner() = default;
  // The event has been acknowledged, so this may destroy the identifier.
  virtual void on_event(rdma_cm_event_type event, int status) = 0;

 protected:
  void own(rdma_cm_id& id) { id.context = this; }
};

}  // namespace uct::ib::cm
