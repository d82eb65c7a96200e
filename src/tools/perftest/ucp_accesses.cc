// The drivers of UCP's one-sided tests: put, get and atomics.
#include "tools/perftest/one_sided.h"
#include "tools/perftest/window.h"

namespace tools::perftest {
namespace {

class Transfers {
 public:
  explicit Transfers(const Pass& pass)
      : link_(static_cast<UcpLink&>(pass.link)),
        is_put_(pass.params.test->operation == Operation::kPut),
        size_(pass.params.size()),
        window_(link_, pass.params.window, is_put_ ? "put" : "get") {}

  // Moves a slot to the same slot on the other side.
  void send(size_t slot = 0) {
    window_.add([&](size_t /*slot*/, uint64_t /*sequence*/) {
      Buffer& local = is_put_ ? link_.outgoing() : link_.incoming();
      const uint64_t address = link_.remote_address() + slot * size_;
      return is_put_ ? ucp_put_nbx(link_.endpoint(), local.argument(slot), local.count(), address, link_.remote_key(),
                                   &local.param())
                     : ucp_get_nbx(link_.endpoint(), local.argument(slot), local.count(), address, link_.remote_key(),
                                   &local.param());
    });
  }

  void sent() { window_.drain(); }

 private:
  UcpLink& link_;
  bool is_put_;
  size_t size_;
  Window window_;
};

template <typename Word>
class Atomics {
 public:
  explicit Atomics(const Pass& pass)
      : link_(static_cast<UcpLink&>(pass.link)),
        opcode_(opcode_for(pass.params.test->operation)),
        replies_(pass.params.window),
        window_(link_, pass.params.window, "perform an atomic operation") {
    const bool fetches = pass.params.test->pattern == Pattern::kFetch;
    param_.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | (fetches ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0);
    param_.datatype = ucp_dt_make_contig(sizeof(Word));
  }

  void send() {
    window_.add([this](size_t slot, uint64_t /*sequence*/) { return post(kOne, replies_[slot]); });
  }

  void sent() { window_.drain(); }

  // Performs one operation to its end. `reply` holds the new value for a compare-and-swap, and gets the old one.
  void perform(const Word& operand, Word& reply) {
    link_.complete(post(operand, reply), "perform an atomic operation");
  }

 private:
  static constexpr Word kOne = 1;

  static ucp_atomic_op_t opcode_for(Operation operation) {
    if (operation == Operation::kCompareSwap) {
      return UCP_ATOMIC_OP_CSWAP;
    }
    return operation == Operation::kSwap ? UCP_ATOMIC_OP_SWAP : UCP_ATOMIC_OP_ADD;
  }

  ucs_status_ptr_t post(const Word& operand, Word& reply) {
    param_.reply_buffer = &reply;
    return ucp_atomic_op_nbx(link_.endpoint(), opcode_, &operand, 1, link_.remote_address(), link_.remote_key(),
                             &param_);
  }

  UcpLink& link_;
  ucp_atomic_op_t opcode_;
  ucp_request_param_t param_{};
  std::vector<Word> replies_;
  Window window_;
};

}  // namespace

Figures run_ucp_accesses(const Pass& pass) {
  return run_one_sided<Transfers, Atomics<uint32_t>, Atomics<uint64_t>>(pass);
}

}  // namespace tools::perftest
