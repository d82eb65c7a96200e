# Tests between hosts made of network namespaces, and two benchmarks. All use the interface tests' helpers.
check_LTLIBRARIES += test/hosts/libsupport.la
test_hosts_libsupport_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_hosts_libsupport_la_CXXFLAGS = $(TEST_CXXFLAGS)
if UNITY_TESTS
nodist_test_hosts_libsupport_la_SOURCES = unity/TEST_SUPPORT.cc
nodist_test_hosts_host_tests_SOURCES = unity/HOST_TEST.cc
else
test_hosts_libsupport_la_SOURCES = $(TEST_SUPPORT_FILES)
test_hosts_host_tests_SOURCES = $(HOST_TEST_FILES)
endif
TEST_SUPPORT_FILES = \
	test/gtest/ucp/support/buffers.cc \
	test/gtest/ucp/support/op.cc \
	test/gtest/ucp/support/process.cc \
	test/gtest/ucp/support/system.cc \
	test/gtest/ucp/support/worker.cc \
	test/stress/sandbox.cc \
	test/stress/sandbox.h \
	test/stress/traffic.cc \
	test/stress/traffic.h

check_PROGRAMS += test/hosts/host_tests
TESTS += test/hosts/host_tests
test_hosts_host_tests_CPPFLAGS = $(GTEST_CPPFLAGS)
test_hosts_host_tests_CXXFLAGS = $(TEST_CXXFLAGS)
test_hosts_host_tests_LDFLAGS = $(TEST_LINK_FLAGS)
test_hosts_host_tests_LDADD = test/hosts/libsupport.la libucp.la $(GTEST_MAIN_LIBS)
HOST_TEST_FILES = \
	test/hosts/container_test.cc \
	test/hosts/failure_test.cc \
	test/hosts/network.cc \
	test/hosts/network.h \
	test/hosts/wireup_test.cc

TESTS += test/hosts/open-mpi.sh
dist_check_SCRIPTS += test/hosts/open-mpi.sh
EXTRA_DIST += test/hosts/mpi_ranks.c

EXTRA_DIST += test/bench/count-instructions test/bench/instructions.c test/bench/patterns.cc

# Built with the tests, but not run by them.
check_PROGRAMS += test/bench/scale
test_bench_scale_CPPFLAGS = $(GTEST_CPPFLAGS)
test_bench_scale_CXXFLAGS = $(TEST_CXXFLAGS)
test_bench_scale_LDFLAGS = $(TEST_LINK_FLAGS)
test_bench_scale_LDADD = test/hosts/libsupport.la libucp.la $(GTEST_LIBS)
test_bench_scale_SOURCES = test/bench/scale.cc

check_PROGRAMS += test/bench/death
test_bench_death_CPPFLAGS = $(GTEST_CPPFLAGS)
test_bench_death_CXXFLAGS = $(TEST_CXXFLAGS)
test_bench_death_LDFLAGS = $(TEST_LINK_FLAGS)
test_bench_death_LDADD = $(test_bench_scale_LDADD)
test_bench_death_SOURCES = test/bench/death.cc

$(test_hosts_host_tests_OBJECTS) $(test_bench_scale_OBJECTS) $(test_bench_death_OBJECTS): | $(GTEST_PCH)
