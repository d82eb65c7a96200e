UNIT_TEST_FILES += \
	test/gtest/ucs/config_fixture.h \
	test/gtest/ucs/config_test.cc \
	test/gtest/ucs/config_file_test.cc \
	test/gtest/ucs/config_value_test.cc \
	test/gtest/ucs/host_test.cc \
	test/gtest/ucs/log_test.cc
