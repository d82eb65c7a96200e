# Kills, floods and limits, through the public interface.
check_PROGRAMS += test/stress/stress_tests
TESTS += test/stress/stress_tests
# ThreadSanitizer cannot start threads in the child of a process that has some.
SANITIZER_TESTS += $(if $(findstring address,$(SANITIZER_FLAGS)),test/stress/stress_tests)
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
	test/stress/departure_test.cc \
	test/stress/flood_test.cc \
	test/stress/kill_test.cc \
	test/stress/limit_test.cc

# The memory-model checker and the fuzzer each need one particular compiler, and are built by the scripts that run them.
STRESS_TOOL_FLAGS = -std=c++20 -pthread -g1 $(DEFS) $(TEST_CPPFLAGS) -MMD -MP
EXTRA_DIST += test/stress/bare_host.h
dist_check_SCRIPTS += test/stress/arm.sh test/stress/fuzz.sh test/stress/weak-memory.sh
CLEANFILES += test/stress/*/*.[do] test/stress/order/check test/stress/fuzz/fuzzer test/stress/fuzz/*.out
-include $(wildcard test/stress/*/*.d)
if !SANITIZER
TESTS += test/stress/arm.sh test/stress/fuzz.sh test/stress/weak-memory.sh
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

FUZZ_FILES = \
	test/stress/fuzz/blobs.cc \
	test/stress/fuzz/datagrams.cc \
	test/stress/fuzz/endpoint.cc \
	test/stress/fuzz/handshakes.cc \
	test/stress/fuzz/main.cc \
	test/stress/fuzz/settings.cc \
	test/stress/fuzz/shared_memory.cc \
	test/stress/fuzz/streams.cc \
	test/stress/fuzz/target.h
EXTRA_DIST += $(FUZZ_FILES) test/stress/fuzz/rdma.cc
# A short run is mostly the build. FUZZ_OPTIMIZE=-O1 repays itself in a long one.
FUZZ_OPTIMIZE = -O0
# Clang's vptr check mistakes a member that is named in a delegating constructor. GCC's runs with the other tests.
FUZZ_FLAGS = $(FUZZ_OPTIMIZE) -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all \
	-D__SANITIZE_ADDRESS__
FUZZ_PARTS = test/stress/fuzz/CORE.o test/stress/fuzz/FUZZ.o test/stress/fuzz/FUZZ_LOG.o
if VERBS
FUZZ_PARTS += test/stress/fuzz/FUZZ_IB.o
FUZZ_LIBS = -Wl,--wrap=ibv_open_device test/gtest/ib/libtest_verbs.la $(libib_la_LIBADD)
endif
$(FUZZ_PARTS): test/stress/fuzz/%.o: unity/%.cc
	$(AM_V_GEN)$(MKDIR_P) $(@D) && clang++ $(STRESS_TOOL_FLAGS) $(FUZZ_FLAGS) -c -o $@ $<
FUZZ_IB_FILES = $(IB_FILES) test/stress/fuzz/rdma.cc
FUZZ_LOG_FILES = $(liblog_la_SOURCES) $(libformat_la_SOURCES)
test/stress/fuzz/fuzzer: $(FUZZ_PARTS) $(filter %.la,$(FUZZ_LIBS))
	$(AM_V_GEN)$(LIBTOOL) --silent --tag=CXX --mode=link clang++ -pthread $(FUZZ_FLAGS) -no-install -o $@ \
	  $(FUZZ_PARTS) $(FUZZ_LIBS) $(LIBS)
