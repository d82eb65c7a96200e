# One non-recursive make. Each part of the tree adds to the variables below, with +=, from its own Makefile.mk.

ACLOCAL_AMFLAGS = -I build-aux/m4

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
noinst_HEADERS =
dist_check_SCRIPTS =
dist_man_MANS =
dist_doc_DATA = LICENSE NEWS README.md
TESTS =
EXTRA_DIST = autogen.sh .clang-format .clang-tidy CONTRIBUTING.md docs \
	contrib/bench contrib/check contrib/deb contrib/demo contrib/lint contrib/setup contrib/tally.awk contrib/vm \
	contrib/vm-init
CLEANFILES =

# -g1 gives backtraces their line numbers at almost no cost in build time.
COMMON_FLAGS = -g1 -pthread $(WARNING_FLAGS) $(SANITIZER_FLAGS)
CODE_FLAGS = $(OPTIMIZE_FLAGS) $(LTO_FLAGS) -fvisibility=hidden -fno-semantic-interposition -fno-plt

AM_CPPFLAGS = -I$(srcdir)/src
AM_CFLAGS = $(COMMON_FLAGS) $(CODE_FLAGS)
AM_CXXFLAGS = -std=c++20 $(COMMON_FLAGS) $(CODE_FLAGS) -fvisibility-inlines-hidden
AM_LDFLAGS = -Wl,--as-needed

# For every installed library. Its version script exports one prefix, without a version, as clients of UCX expect.
LIBRARY_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-Bsymbolic-functions -Wl,-O1
if !SANITIZER
LIBRARY_LDFLAGS += -Wl,-z,defs
endif

# Headers are most of what a file costs to compile. unity/NAME.cc includes all the C++ files in $(NAME_FILES), so the
# names that are private to a file must differ within such a list.
unity/%.cc: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	  printf '#include "%s"\n' $(addprefix $(abs_srcdir)/,$(filter %.cc,$($*_FILES))) >$@
.PRECIOUS: Makefile unity/%.cc
CLEANFILES += unity/*.cc

# All three layers. They go whole into libucp, which therefore needs no other library of UCX's or ours.
noinst_LTLIBRARIES += libcore.la
CORE_FILES =
libcore_la_LIBADD =
if UNITY
# Two objects, so that a tool that uses the lower layers still takes UCP from libucp.
LOWER_FILES = $(filter-out src/ucp/%,$(CORE_FILES))
UPPER_FILES = $(filter src/ucp/%,$(CORE_FILES))
nodist_libcore_la_SOURCES = unity/LOWER.cc unity/UPPER.cc
else
libcore_la_SOURCES = $(CORE_FILES)
endif

lib_LTLIBRARIES += libucp.la
libucp_la_SOURCES =
# Never built; its suffix makes automake link with the C++ compiler.
nodist_EXTRA_libucp_la_SOURCES = link-as.cc
libucp_la_LIBADD = libcore.la
# The service thread may still run after a dlclose, so the code must stay mapped.
libucp_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,-z,nodelete -Wl,--version-script=$(srcdir)/src/libucp.map
EXTRA_libucp_la_DEPENDENCIES = src/libucp.map
EXTRA_DIST += src/libucp.map

include src/ucs/Makefile.mk
include src/uct/Makefile.mk
include src/ucp/Makefile.mk
include src/ucp/api/Makefile.mk
include src/companions/Makefile.mk
include src/sluice/Makefile.mk
include src/tools/Makefile.mk
include examples/Makefile.mk
include test/Makefile.mk
