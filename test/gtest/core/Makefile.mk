UNIT_TEST_FILES += \
	test/gtest/core/discard_test.cc \
	test/gtest/core/receive_test.cc \
	test/gtest/core/scripted.cc \
	test/gtest/core/scripted.h \
	test/gtest/core/twin_test.cc \
	test/gtest/core/upkeep_test.cc
