# The tests and benchmarks of libsluice.
if LIBSLUICE
check_PROGRAMS += test/sluice/sluice_tests
TESTS += test/sluice/sluice_tests test/sluice/installed.sh
SANITIZER_TESTS += test/sluice/sluice_tests
if VERBS
TESTS += test/sluice/rdma.sh
endif
if UNITY_TESTS
nodist_test_sluice_sluice_tests_SOURCES = unity/SLUICE_TEST.cc
else
test_sluice_sluice_tests_SOURCES = $(SLUICE_TEST_FILES)
endif
test_sluice_sluice_tests_CPPFLAGS = $(GTEST_CPPFLAGS)
test_sluice_sluice_tests_CXXFLAGS = $(TEST_CXXFLAGS)
test_sluice_sluice_tests_LDFLAGS = $(TEST_LINK_FLAGS)
test_sluice_sluice_tests_LDADD = libsluice.la libucp.la $(GTEST_LIBS)
$(test_sluice_sluice_tests_OBJECTS): | $(GTEST_PCH)

# Each benchmark is built only when it is named.
EXTRA_PROGRAMS = test/sluice/bench/api test/sluice/bench/group test/sluice/bench/rpc
CLEANFILES += test/sluice/bench/api test/sluice/bench/group test/sluice/bench/grpc test/sluice/bench/rpc
test_sluice_bench_api_SOURCES = test/sluice/bench/api.cc test/sluice/bench/measure.h
test_sluice_bench_api_LDFLAGS = $(TEST_LINK_FLAGS)
test_sluice_bench_api_LDADD = libsluice.la libucp.la
test_sluice_bench_group_SOURCES = test/sluice/bench/group.cc
test_sluice_bench_group_LDFLAGS = $(TEST_LINK_FLAGS)
test_sluice_bench_group_LDADD = libsluice.la libucp.la
test_sluice_bench_rpc_SOURCES = test/sluice/bench/rpc.cc
test_sluice_bench_rpc_LDFLAGS = $(TEST_LINK_FLAGS)
test_sluice_bench_rpc_LDADD = libsluice.la libucp.la
endif

EXTRA_DIST += test/sluice/installed.sh test/sluice/rdma.sh
SLUICE_TEST_FILES = \
	test/sluice/api_test.cc \
	test/sluice/etcd_test.cc \
	test/sluice/examples_test.cc \
	test/sluice/group_test.cc \
	test/sluice/job.cc \
	test/sluice/job.h \
	test/sluice/rpc_test.cc \
	test/sluice/support.cc \
	test/sluice/support.h

# Needs libgrpc++-dev, libprotobuf-dev and protobuf-compiler-grpc, which nothing else does.
GRPC_BENCH_FILES = test/sluice/bench/grpc.cc test/sluice/bench/echo.proto
EXTRA_DIST += $(GRPC_BENCH_FILES)
CLEANFILES += test/sluice/bench/echo.*pb.*
test/sluice/bench/grpc: $(GRPC_BENCH_FILES) test/sluice/bench/measure.h
	$(AM_V_GEN)protoc -I$(srcdir) --cpp_out=. --grpc_out=. --plugin=protoc-gen-grpc="$$(command -v grpc_cpp_plugin)" \
	  $(srcdir)/test/sluice/bench/echo.proto && \
	  $(CXX) -std=c++20 -O2 -DNDEBUG -I. -o $@ $< $(@D)/echo.pb.cc $(@D)/echo.grpc.pb.cc \
	    $$(pkg-config --cflags --libs grpc++ protobuf)
