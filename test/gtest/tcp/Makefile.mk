test_gtest_unit_tests_SOURCES += \
	test/gtest/tcp/delivery_test.cc \
	test/gtest/tcp/handshake_test.cc \
	test/gtest/tcp/inbox_test.cc \
	test/gtest/tcp/station.h
test_gtest_api_tests_SOURCES += test/gtest/tcp/client_server_test.cc
