CORE_FILES += src/uct/connector.h

IB_FILES += \
	src/uct/ib/cm/bridge.cc \
	src/uct/ib/cm/bridge.h \
	src/uct/ib/cm/connector.cc \
	src/uct/ib/cm/connector.h \
	src/uct/ib/cm/handles.h
