IB_FILES =

include src/uct/ib/cm/Makefile.mk
