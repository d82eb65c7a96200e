# Black-box tests, which reach the library through its public C interface alone.
check_PROGRAMS += test/gtest/api_tests
TESTS += test/gtest/api_tests
test_gtest_api_tests_CPPFLAGS = $(GTEST_CPPFLAGS)
test_gtest_api_tests_CXXFLAGS = $(TEST_CXXFLAGS)
test_gtest_api_tests_LDFLAGS = $(TEST_LINK_FLAGS)
test_gtest_api_tests_LDADD = $(API_TEST_LIBS) libucp.la $(GTEST_MAIN_LIBS)
if UNITY_TESTS
nodist_test_gtest_api_tests_SOURCES = unity/API_TEST.cc
else
test_gtest_api_tests_SOURCES = $(API_TEST_FILES)
endif
API_TEST_LIBS =
API_TEST_FILES = \
	test/gtest/ib/real_devices.h \
	test/gtest/ucp/absent_peer_test.cc \
	test/gtest/ucp/am_test.cc \
	test/gtest/ucp/bad_input_test.cc \
	test/gtest/ucp/close_test.cc \
	test/gtest/ucp/datatype_test.cc \
	test/gtest/ucp/failure_test.cc \
	test/gtest/ucp/fast_path_test.cc \
	test/gtest/ucp/huge_test.cc \
	test/gtest/ucp/listener_test.cc \
	test/gtest/ucp/load_test.cc \
	test/gtest/ucp/memory_test.cc \
	test/gtest/ucp/model_test.cc \
	test/gtest/ucp/monitor_test.cc \
	test/gtest/ucp/peer_death_test.cc \
	test/gtest/ucp/process_test.cc \
	test/gtest/ucp/query_test.cc \
	test/gtest/ucp/request_test.cc \
	test/gtest/ucp/rma_test.cc \
	test/gtest/ucp/stranger_test.cc \
	test/gtest/ucp/stream_test.cc \
	test/gtest/ucp/support/am_inbox.h \
	test/gtest/ucp/support/buffers.cc \
	test/gtest/ucp/support/buffers.h \
	test/gtest/ucp/support/listener.h \
	test/gtest/ucp/support/op.cc \
	test/gtest/ucp/support/op.h \
	test/gtest/ucp/support/process.cc \
	test/gtest/ucp/support/process.h \
	test/gtest/ucp/support/region.h \
	test/gtest/ucp/support/sleep.h \
	test/gtest/ucp/support/system.cc \
	test/gtest/ucp/support/system.h \
	test/gtest/ucp/support/worker.cc \
	test/gtest/ucp/support/worker.h \
	test/gtest/ucp/tag_test.cc \
	test/gtest/ucp/thread_test.cc \
	test/gtest/ucp/wakeup_test.cc \
	test/stress/sandbox.cc
