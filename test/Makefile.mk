# Tests are compiled for the speed of the build, not of the run; the library under them keeps its own flags.
# A GoogleTest program uses GTEST_CPPFLAGS, TEST_CXXFLAGS, TEST_LINK_FLAGS and GTEST_LIBS.
TEST_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir) -I$(srcdir)/test/gtest -DSLUICE_SOURCE_DIR='"$(abs_srcdir)"'
TEST_CXXFLAGS = -std=c++20 -O0 $(COMMON_FLAGS)
TEST_LINK_FLAGS = $(AM_LDFLAGS) -no-install
GTEST_CPPFLAGS = $(TEST_CPPFLAGS) -include test/gtest/pch.h
GTEST_LIBS = -lgmock -lgtest
GTEST_MAIN_LIBS = -lgtest_main $(GTEST_LIBS)

# Parsing GoogleTest would otherwise be most of the time that a test file takes.
GTEST_PCH = test/gtest/pch.h.gch
$(GTEST_PCH): test/gtest/pch.h Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	  $(CXX) $(DEFS) $(TEST_CPPFLAGS) $(CPPFLAGS) $(TEST_CXXFLAGS) $(CXXFLAGS) -x c++-header -o $@ $<
$(test_gtest_unit_tests_OBJECTS) $(test_gtest_api_tests_OBJECTS): | $(GTEST_PCH)
CLEANFILES += $(GTEST_PCH)
EXTRA_DIST += test/gtest/checker.h test/gtest/pch.h

# Every test, program or script, starts through this. Scripts find their surroundings in the environment.
LOG_COMPILER = $(srcdir)/test/run-one
AM_TESTS_ENVIRONMENT = export abs_top_srcdir='$(abs_top_srcdir)' abs_top_builddir='$(abs_top_builddir)' \
	top_srcdir='$(top_srcdir)' top_builddir='$(top_builddir)' \
	CC='$(CC)' CXX='$(CXX)' MAKE='$(MAKE)' SANITIZER_FLAGS='$(SANITIZER_FLAGS)';
EXTRA_DIST += test/memcheck test/run-one test/verdicts.sh

# Builds all that "make check" needs, and runs nothing.
.PHONY: test-programs
test-programs: all $(check_LTLIBRARIES) $(check_PROGRAMS)

# What contrib/check runs under Valgrind, which follows no script and is too slow for the kernel's timers between hosts,
# and what more it runs under the sanitizers. CHECKER_NEEDS holds whatever else these tests use.
VALGRIND_TESTS = test/gtest/api_tests test/gtest/unit_tests
SANITIZER_TESTS = test/hosts/host_tests test/tools/perftest.py
CHECKER_NEEDS = $(IB_MODULE)
.PHONY: valgrind-programs valgrind-tests sanitizer-programs sanitizer-tests
valgrind-programs: $(VALGRIND_TESTS) $(CHECKER_NEEDS)
sanitizer-programs: valgrind-programs $(SANITIZER_TESTS) ucx_perftest
valgrind-tests: $(VALGRIND_TESTS:=.log)
sanitizer-tests: valgrind-tests $(SANITIZER_TESTS:=.log)

# The white-box tests, which see every layer.
check_PROGRAMS += test/gtest/unit_tests
TESTS += test/gtest/unit_tests
UNIT_TEST_FILES =
UNIT_TEST_LIBS =
if UNITY_TESTS
nodist_test_gtest_unit_tests_SOURCES = unity/UNIT_TEST.cc
else
test_gtest_unit_tests_SOURCES = $(UNIT_TEST_FILES)
endif
test_gtest_unit_tests_CPPFLAGS = $(GTEST_CPPFLAGS)
test_gtest_unit_tests_CXXFLAGS = $(TEST_CXXFLAGS)
# With link-time optimisation, the code of libcore is generated in this link.
test_gtest_unit_tests_LDFLAGS = $(TEST_LINK_FLAGS) $(LTO_FLAGS) -O1
test_gtest_unit_tests_LDADD = $(UNIT_TEST_LIBS) libcore.la $(GTEST_MAIN_LIBS)

include test/gtest/ucs/Makefile.mk
include test/gtest/uct/Makefile.mk
include test/gtest/ucp/Makefile.mk
include test/gtest/tcp/Makefile.mk
include test/gtest/ib/Makefile.mk
include test/gtest/ib_services/Makefile.mk
include test/sim/Makefile.mk
include test/stress/Makefile.mk
include test/rdma/Makefile.mk
include test/sluice/Makefile.mk
include test/hosts/Makefile.mk
include test/abi/Makefile.mk
include test/install/Makefile.mk
include test/tools/Makefile.mk
