# The RDMA transports, apart from what makes a module of them.
IB_FILES =
include src/uct/ib/cm/Makefile.mk
include src/uct/ib/module/Makefile.mk
