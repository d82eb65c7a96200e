# The implementation of {fmt}. A tool that formats text links this too.
noinst_LTLIBRARIES += libformat.la
libformat_la_SOURCES = src/ucs/log/fmt.cc

# The log, which libucs shares.
noinst_LTLIBRARIES += liblog.la
liblog_la_LIBADD = libformat.la
liblog_la_SOURCES = \
	src/ucs/log/forward.h \
	src/ucs/log/log.cc \
	src/ucs/log/log.h \
	src/ucs/log/sink.h \
	src/ucs/log/status.cc \
	src/ucs/log/status.h

libcore_la_LIBADD += liblog.la
CORE_FILES += \
	src/ucp/api/config.cc \
	src/ucp/core/config.h \
	src/ucs/config/config.cc \
	src/ucs/config/config.h \
	src/ucs/config/foreign.cc \
	src/ucs/config/options.cc \
	src/ucs/config/options.h \
	src/ucs/config/settings.cc \
	src/ucs/config/settings.h \
	src/ucs/config/source.cc \
	src/ucs/config/source.h \
	src/ucs/config/text.cc \
	src/ucs/config/text.h \
	src/ucs/config/value.cc \
	src/ucs/config/value.h \
	src/ucs/monitor/hints.cc \
	src/ucs/monitor/hints.h \
	src/ucs/monitor/wire.cc \
	src/ucs/monitor/wire.h \
	src/ucs/thread/peek.h
