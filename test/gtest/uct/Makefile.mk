UNIT_TEST_FILES += \
	test/gtest/ucs/eventually.h \
	test/gtest/ucs/services_test.cc \
	test/gtest/uct/conformance.h \
	test/gtest/uct/conformance_test.cc \
	test/gtest/uct/joint_copy_test.cc \
	test/gtest/uct/node.cc \
	test/gtest/uct/node.h \
	test/gtest/uct/shm_test.cc

include test/gtest/core/Makefile.mk
