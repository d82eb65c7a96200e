// Holds pages in memory regions of a real RDMA device, and reads them through a queue pair that is its own peer.
#pragma once

#include <infiniband/verbs.h>

#include "test/gtest/ib_services/page_holder.h"
#include "test/gtest/ucs/eventually.h"

namespace services_test {

class RegionHolder final : public PageHolder {
 public:
  // Such as rxe0:1.
  explicit RegionHolder(const std::string& port_name) {
    const size_t colon = port_name.find(':');
    ibv_device** devices = ibv_get_device_list(nullptr);
    for (ibv_device** next = devices; next != nullptr && *next != nullptr; ++next) {
      if (port_name.substr(0, colon) == ibv_get_device_name(*next)) device_ = ibv_open_device(*next);
    }
    ibv_free_device_list(devices);
    if (device_ == nullptr) throw std::runtime_error("cannot open " + port_name);
    domain_ = ibv_alloc_pd(device_);
    completions_ = ibv_create_cq(device_, 2, nullptr, nullptr, 0);
    landing_ = ibv_reg_mr(domain_, copy_.page(), 1, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    connect(static_cast<uint8_t>(std::stoi(port_name.substr(colon + 1))));
  }

  ~RegionHolder() override {
    ibv_destroy_qp(pair_);
    ibv_dereg_mr(landing_);
    ibv_destroy_cq(completions_);
    ibv_dealloc_pd(domain_);
    ibv_close_device(device_);
  }

  bool works() const override { return true; }

  char peek(const ucs::Lease& lease, const char* address) override {
    ibv_sge part{reinterpret_cast<uintptr_t>(address), 1, regions_.at(static_cast<Pin*>(lease->pinned()))->lkey};
    ibv_send_wr write{};
    write.opcode = IBV_WR_RDMA_WRITE;
    write.sg_list = &part;
    write.num_sge = 1;
    write.wr.rdma = {reinterpret_cast<uintptr_t>(copy_.page()), landing_->rkey};
    ibv_send_wr* refused = nullptr;
    ibv_wc done{};
    EXPECT_EQ(ibv_post_send(pair_, &write, &refused), 0);
    EXPECT_TRUE(unit_test::eventually([&] { return ibv_poll_cq(completions_, 1, &done) != 0; }));
    EXPECT_EQ(done.status, IBV_WC_SUCCESS);
    return *copy_.page();
  }

 private:
  bool hold(Pin& pin) override {
    return (regions_[&pin] = ibv_reg_mr(domain_, pin.address, pin.length, IBV_ACCESS_LOCAL_WRITE)) != nullptr;
  }
  void let_go(Pin& pin) override { ibv_dereg_mr(regions_.extract(&pin).mapped()); }

  void connect(uint8_t port) {
    ibv_qp_init_attr wanted{nullptr, completions_, completions_, nullptr, {1, 1, 1, 1, 0}, IBV_QPT_RC, 1};
    pair_ = ibv_create_qp(domain_, &wanted);
    ibv_port_attr facts{};
    ibv_query_port(device_, port, &facts);
    ibv_qp_attr to{};
    to.port_num = to.ah_attr.port_num = port;
    to.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    to.path_mtu = IBV_MTU_256;
    to.dest_qp_num = pair_->qp_num;
    to.ah_attr.dlid = facts.lid;
    to.ah_attr.is_global = to.ah_attr.grh.hop_limit = 1;
    ibv_query_gid(device_, port, 0, &to.ah_attr.grh.dgid);
    to.timeout = 18;
    to.retry_cnt = 6;
    for (const auto& [state, fields] :
         {std::pair<ibv_qp_state, int>{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
          {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                            IBV_QP_MIN_RNR_TIMER},
          {IBV_QPS_RTS,
           IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC}}) {
      to.qp_state = state;
      EXPECT_EQ(ibv_modify_qp(pair_, &to, IBV_QP_STATE | fields), 0);
    }
  }

  Island copy_{1};
  ibv_context* device_ = nullptr;
  ibv_pd* domain_;
  ibv_cq* completions_;
  ibv_mr* landing_;
  ibv_qp* pair_ = nullptr;
  std::map<Pin*, ibv_mr*> regions_;
};

}  // namespace services_test
