# The module loader, and what the RDMA transports stand on.
if VERBS
check_PROGRAMS += test/gtest/ib_services_tests
TESTS += test/gtest/ib_services_tests
SANITIZER_TESTS += test/gtest/ib_services_tests
IB_SERVICES_TEST_FILES = \
	test/gtest/ib_services/in_child.h \
	test/gtest/ib_services/module_test.cc \
	test/gtest/ib_services/nearness_test.cc \
	test/gtest/ib_services/page_holder.h \
	test/gtest/ib_services/region_holder.h \
	test/gtest/ib_services/registration_cache_test.cc \
	test/gtest/ib_services/staleness_test.cc \
	test/gtest/ucp/support/system.cc \
	test/stress/sandbox.cc
if UNITY_TESTS
nodist_test_gtest_ib_services_tests_SOURCES = unity/IB_SERVICES_TEST.cc
else
test_gtest_ib_services_tests_SOURCES = $(IB_SERVICES_TEST_FILES)
endif
test_gtest_ib_services_tests_CPPFLAGS = $(GTEST_CPPFLAGS)
test_gtest_ib_services_tests_CXXFLAGS = $(TEST_CXXFLAGS)
test_gtest_ib_services_tests_LDFLAGS = $(TEST_LINK_FLAGS) $(LTO_FLAGS) -O1
test_gtest_ib_services_tests_LDADD = libib.la libcore.la $(GTEST_MAIN_LIBS)
$(test_gtest_ib_services_tests_OBJECTS): | $(GTEST_PCH)

# Modules as a third party would write them: a good one, and one of another version.
SAMPLE_MODULES = test/gtest/ib_services/libsluice_ib.la test/gtest/libsluice_outdated.la
check_LTLIBRARIES += $(SAMPLE_MODULES)
test_gtest_ib_services_libsluice_ib_la_SOURCES = test/gtest/ib_services/sample_module.cc
test_gtest_ib_services_libsluice_ib_la_LIBADD = libcore.la
test_gtest_ib_services_libsluice_ib_la_LDFLAGS = $(MODULE_LDFLAGS) -rpath /nowhere
test_gtest_libsluice_outdated_la_SOURCES = test/gtest/ib_services/outdated_module.c
test_gtest_libsluice_outdated_la_LDFLAGS = $(MODULE_LDFLAGS) -rpath /nowhere
EXTRA_test_gtest_ib_services_tests_DEPENDENCIES = $(SAMPLE_MODULES) libucp.la $(IB_MODULE)

API_TEST_FILES += \
	test/gtest/ib_services/fallback_test.cc \
	test/gtest/ib_services/rdmacm_test.cc
$(test_gtest_api_tests_OBJECTS): | $(SAMPLE_MODULES)
endif
