if VERBS
# The strict stand-in for libibverbs. A program links it ahead of the real library, or preloads it.
check_LTLIBRARIES += test/gtest/ib/libtest_verbs.la
nodist_test_gtest_ib_libtest_verbs_la_SOURCES = unity/TEST_VERBS.cc
test_gtest_ib_libtest_verbs_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_gtest_ib_libtest_verbs_la_CXXFLAGS = $(TEST_CXXFLAGS) -O1
# Libtool makes a shared library only if it is told where that would be installed.
test_gtest_ib_libtest_verbs_la_LDFLAGS = $(AM_LDFLAGS) -avoid-version -rpath /nowhere \
	-Wl,--version-script=$(srcdir)/test/gtest/ib/device/verbs.map

UNIT_TEST_LIBS += test/gtest/ib/libtest_verbs.la libib.la
UNIT_TEST_FILES += \
	test/gtest/ib/addressing_test.cc \
	test/gtest/ib/conformance_test.cc \
	test/gtest/ib/device_test.cc \
	test/gtest/ib/fault_test.cc \
	test/gtest/ib/on_fabric.h \
	test/gtest/ib/reliability_test.cc \
	test/gtest/ib/test_fabric.h

API_TEST_LIBS += test/gtest/ib/libtest_verbs.la
API_TEST_FILES += \
	test/gtest/ib/api/fabric_test.cc \
	test/gtest/ib/api/limits_test.cc \
	test/gtest/ib/api/testbed.cc \
	test/gtest/ib/api/testbed.h \
	test/gtest/ucp/failover_test.cc
endif

TEST_VERBS_FILES = \
	test/gtest/ib/device/addressing.cc \
	test/gtest/ib/device/completions.cc \
	test/gtest/ib/device/control.cc \
	test/gtest/ib/device/fabric.h \
	test/gtest/ib/device/objects.h \
	test/gtest/ib/device/plan.cc \
	test/gtest/ib/device/posting.cc \
	test/gtest/ib/device/queue_pair.cc \
	test/gtest/ib/device/resources.cc \
	test/gtest/ib/device/wire.cc
EXTRA_DIST += $(TEST_VERBS_FILES) test/gtest/ib/device/verbs.map
