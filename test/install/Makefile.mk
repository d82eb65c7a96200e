# Tests of an installation.
INSTALL_TESTS = \
	test/install/cmake.sh \
	test/install/libraries.sh \
	test/install/open-mpi.sh \
	test/install/pkg-config.sh \
	test/install/stock-ucx.sh \
	test/install/tarball.sh
TESTS += $(INSTALL_TESTS)
EXTRA_DIST += $(INSTALL_TESTS) test/install/client.c test/install/common.sh test/install/texts.c

# Installing links libsluice anew, which is slow and moves it aside meanwhile. So this is done once, and alone.
check_DATA = test/install/stage
.PHONY: test/install/stage
test/install/stage: $(check_PROGRAMS)
	$(AM_V_GEN)rm -rf $@ && $(MAKE) -s install DESTDIR='$(abs_builddir)/$@'
clean-local:
	rm -rf test/install/stage
