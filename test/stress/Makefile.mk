# Kills, floods and limits, through the public interface.
check_PROGRAMS += test/stress/stress_tests
TESTS += test/stress/stress_tests
test_stress_stress_tests_CPPFLAGS = $(GTEST_CPPFLAGS)
test_stress_stress_tests_CXXFLAGS = $(TEST_CXXFLAGS)
test_stress_stress_tests_LDFLAGS = $(TEST_LINK_FLAGS)
test_stress_stress_tests_LDADD = test/hosts/libsupport.la libucp.la $(GTEST_MAIN_LIBS)
$(test_stress_stress_tests_OBJECTS): | $(GTEST_PCH)
if UNITY_TESTS
nodist_test_stress_stress_tests_SOURCES = unity/STRESS_TEST.cc
else
test_stress_stress_tests_SOURCES = $(STRESS_TEST_FILES)
endif
STRESS_TEST_FILES = \
	test/stress/flood_test.cc \
	test/stress/kill_test.cc \
	test/stress/limit_test.cc

# The memory-model checker and the fuzzer each need one particular compiler, and are built by the scripts that run them.
STRESS_TOOL_FLAGS = -std=c++20 -pthread -g1 $(WARNING_FLAGS) $(DEFS) $(TEST_CPPFLAGS) -MMD -MP
EXTRA_DIST += test/stress/arm.sh test/stress/bare_host.h
dist_check_SCRIPTS += test/stress/weak-memory.sh
CLEANFILES += test/stress/*/*.[do] test/stress/order/check
-include $(wildcard test/stress/*/*.d)
if !SANITIZER
TESTS += test/stress/weak-memory.sh
endif

ORDER_MODEL_FILES = test/stress/order/models.cc $(filter src/uct/shm/%,$(CORE_FILES))
EXTRA_DIST += test/stress/order/checker.cc test/stress/order/checker.h test/stress/order/models.cc
test/stress/order/models.o: unity/ORDER_MODEL.cc
	$(AM_V_GEN)$(MKDIR_P) $(@D) && g++ $(STRESS_TOOL_FLAGS) -O1 -fsanitize=thread -U__SANITIZE_THREAD__ -Wno-tsan \
	  --param=tsan-instrument-func-entry-exit=0 -c -o $@ $<
test/stress/order/checker.o: test/stress/order/checker.cc
	$(AM_V_GEN)$(MKDIR_P) $(@D) && g++ $(STRESS_TOOL_FLAGS) -O1 -U_FORTIFY_SOURCE -c -o $@ $<
# The instrumented copy of the transport comes first, and so takes the place of the one in the library.
test/stress/order/check: test/stress/order/models.o test/stress/order/checker.o libcore.la
	$(AM_V_GEN)$(LIBTOOL) --silent --tag=CXX --mode=link $(CXX) -pthread $(LTO_FLAGS) -O1 -no-install \
	  -Wl,--allow-multiple-definition -o $@ $^
