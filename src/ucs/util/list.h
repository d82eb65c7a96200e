// Intrusive lists whose elements leave by themselves, on unlink() or when destroyed.
#pragma once

#include <boost/intrusive/list.hpp>

namespace ucs {

struct DefaultList;

// An element that sits on several lists at once derives from one Link for each, told apart by Tag.
template <typename Tag = DefaultList>
using Link = boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                              boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <typename T, typename Tag = DefaultList>
using List =
    boost::intrusive::list<T, boost::intrusive::base_hook<Link<Tag>>, boost::intrusive::constant_time_size<false>>;

// Unlinks each element and then visits it, until the list is empty. The visitor may change the list.
template <typename AnyList, typename Visit>
void drain(AnyList& list, Visit visit) {
  while (!list.empty()) {
    auto& element = list.front();
    list.pop_front();
    visit(element);
  }
}

// A base for objects that others point to.
class Pinned {
 public:
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

 protected:
  Pinned() = default;
  ~Pinned() = default;
};

}  // namespace ucs
