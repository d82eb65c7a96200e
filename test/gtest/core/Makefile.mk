test_gtest_unit_tests_SOURCES += \
	test/gtest/core/discard_test.cc \
	test/gtest/core/receive_test.cc \
	test/gtest/core/scripted.cc \
	test/gtest/core/scripted.h
