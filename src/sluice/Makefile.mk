# libsluice: the C++ interface, RPC and groups. It uses libucp through the public headers only.
if LIBSLUICE
lib_LTLIBRARIES += libsluice.la
pkgconfig_DATA += src/sluice/sluice.pc
libsluice_la_LIBADD = libucp.la libucs.la libformat.la -lcurl -lcrypto -lhwloc
# Wherever it is moved, it must find the libucp beside it, and not the system's.
libsluice_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,-rpath,'$$ORIGIN'
libsluice_la_CXXFLAGS = $(AM_CXXFLAGS)
# Optimising the instrumented code of nlohmann-json takes longer than all the tests.
if SANITIZER
libsluice_la_CXXFLAGS += -O0
endif
if UNITY_TESTS
nodist_libsluice_la_SOURCES = unity/SLUICE.cc unity/SLUICE_GROUP.cc
else
libsluice_la_SOURCES = $(SLUICE_FILES) $(SLUICE_GROUP_FILES)
endif

sluicedir = $(includedir)/sluice
sluice_HEADERS = \
	src/sluice/bytes.hpp \
	src/sluice/detail.hpp \
	src/sluice/endpoint.hpp \
	src/sluice/future.hpp \
	src/sluice/group.hpp \
	src/sluice/memory.hpp \
	src/sluice/request.hpp \
	src/sluice/rpc.hpp \
	src/sluice/sluice.hpp \
	src/sluice/status.hpp \
	src/sluice/worker.hpp
endif

SLUICE_FILES = \
	src/sluice/core/blob.h \
	src/sluice/core/connect.cc \
	src/sluice/core/context.cc \
	src/sluice/core/endpoint.cc \
	src/sluice/core/failure.h \
	src/sluice/core/future.cc \
	src/sluice/core/owned.h \
	src/sluice/core/progress.cc \
	src/sluice/core/status.cc \
	src/sluice/core/system.cc \
	src/sluice/core/system.h \
	src/sluice/rpc/client.cc \
	src/sluice/rpc/client_loop.cc \
	src/sluice/rpc/client_loop.h \
	src/sluice/rpc/loop.cc \
	src/sluice/rpc/loop.h \
	src/sluice/rpc/recycler.h \
	src/sluice/rpc/server.cc \
	src/sluice/rpc/server_loop.cc \
	src/sluice/rpc/server_loop.h \
	src/sluice/rpc/spin_policy.h \
	src/sluice/rpc/transfer.cc \
	src/sluice/rpc/wire.h

SLUICE_GROUP_FILES = \
	src/sluice/group/card.cc \
	src/sluice/group/card.h \
	src/sluice/group/coordinator.cc \
	src/sluice/group/coordinator.h \
	src/sluice/group/coordinator_store.cc \
	src/sluice/group/etcd_client.cc \
	src/sluice/group/etcd_client.h \
	src/sluice/group/etcd_store.cc \
	src/sluice/group/group.cc \
	src/sluice/group/heartbeat.cc \
	src/sluice/group/heartbeat.h \
	src/sluice/group/http.cc \
	src/sluice/group/http.h \
	src/sluice/group/options.cc \
	src/sluice/group/packing.h \
	src/sluice/group/patience.h \
	src/sluice/group/roster.cc \
	src/sluice/group/roster.h \
	src/sluice/group/store.h
