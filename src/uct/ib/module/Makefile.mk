CORE_FILES += \
	src/uct/module.h \
	src/uct/module_loader.cc \
	src/uct/module_loader.h

IB_FILES += \
	src/ucs/memory/registration_cache.cc \
	src/ucs/memory/registration_cache.h \
	src/ucs/memory/unmap_monitor.cc \
	src/ucs/memory/unmap_monitor.h \
	src/ucs/memory/watched_mappings.cc \
	src/ucs/memory/watched_mappings.h \
	src/uct/ib/nearness.cc \
	src/uct/ib/nearness.h

EXTRA_DIST += src/uct/module.map
MODULE_LDFLAGS = $(AM_LDFLAGS) -Wl,--gc-sections -module -avoid-version -Wl,--version-script=$(srcdir)/src/uct/module.map
if !SANITIZER
MODULE_LDFLAGS += -Wl,-z,defs
endif

if VERBS
noinst_LTLIBRARIES += libib.la
libib_la_LIBADD = -libverbs -lrdmacm -lhwloc
if UNITY
nodist_libib_la_SOURCES = unity/IB.cc
else
libib_la_SOURCES = $(IB_FILES)
endif

# Link-time optimisation drops all of libcore that the transports do not reach.
transportdir = $(libdir)/sluice
transport_LTLIBRARIES = libsluice_ib.la
libsluice_ib_la_SOURCES = src/uct/ib/module/entry.cc
libsluice_ib_la_LIBADD = libib.la libcore.la
libsluice_ib_la_LDFLAGS = $(MODULE_LDFLAGS)
EXTRA_libsluice_ib_la_DEPENDENCIES = src/uct/module.map

# Where the uninstalled libucp looks for it.
IB_MODULE = .libs/sluice/libsluice_ib.so
$(IB_MODULE): libsluice_ib.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ln -sf ../$(@F) $@ && touch $@
nodist_noinst_DATA = $(IB_MODULE)
endif
