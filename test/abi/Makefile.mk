# The binary interface: our headers against UCX's, and the library against our headers.
ABI_TESTS = \
	test/abi/exports.py \
	test/abi/finds_differences.py \
	test/abi/headers_stand_alone.py \
	test/abi/matches_ucx.py
TESTS += $(ABI_TESTS)
dist_check_SCRIPTS += $(ABI_TESTS)
EXTRA_DIST += test/abi/interface.py test/abi/macros.c
