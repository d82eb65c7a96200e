# These need real devices, so "contrib/check --rdma" runs them, and "make check" does not.
EXTRA_DIST += \
	test/rdma/cases.sh \
	test/rdma/common.sh \
	test/rdma/impaired.sh \
	test/rdma/loader.supp \
	test/rdma/locked-memory.sh \
	test/rdma/netpipe.sh \
	test/rdma/rdmacm.sh \
	test/rdma/run \
	test/rdma/stock-perftest.sh
