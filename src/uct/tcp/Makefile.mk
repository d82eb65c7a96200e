CORE_FILES += \
	src/ucs/net/address.cc \
	src/ucs/net/address.h \
	src/ucs/net/interfaces.cc \
	src/ucs/net/interfaces.h \
	src/ucs/net/socket.cc \
	src/ucs/net/socket.h \
	src/uct/tcp/call.cc \
	src/uct/tcp/call.h \
	src/uct/tcp/courier.cc \
	src/uct/tcp/courier.h \
	src/uct/tcp/inbox.cc \
	src/uct/tcp/inbox.h \
	src/uct/tcp/lane.cc \
	src/uct/tcp/lane.h \
	src/uct/tcp/lane_setup.cc \
	src/uct/tcp/outlet.cc \
	src/uct/tcp/outlet.h \
	src/uct/tcp/paths.cc \
	src/uct/tcp/paths.h \
	src/uct/tcp/switchboard.cc \
	src/uct/tcp/switchboard.h \
	src/uct/tcp/transport.cc \
	src/uct/tcp/transport.h \
	src/uct/tcp/wire.cc \
	src/uct/tcp/wire.h
