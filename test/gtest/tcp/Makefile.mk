UNIT_TEST_FILES += \
	test/gtest/tcp/delivery_test.cc \
	test/gtest/tcp/handshake_test.cc \
	test/gtest/tcp/inbox_test.cc \
	test/gtest/tcp/station.h
API_TEST_FILES += test/gtest/tcp/client_server_test.cc
