# bpn.so, bpn_worker and, where there is an nvcc, libbpn_cuda.so. All three install into pkglibdir.

# PostgreSQL's flags are for the compiler that built it, which conda's packages do not bring along.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
CFLAGS = -g -fno-strict-aliasing -fexcess-precision=standard -idirafter src/pg/conda
LDFLAGS =
endif

BLAS_CFLAGS ?= $(patsubst -I%,-isystem %,$(shell pkg-config --cflags openblas 2>/dev/null))
BLAS_LIBS ?= $(or $(shell pkg-config --libs openblas 2>/dev/null),-lopenblas)
MODEL_LIBS = -lutf8proc -lm

# A switch over an enumeration must name every value, so that the compiler finds what a new one needs.
WARNINGS = -Wall -Wextra -Wshadow -Werror=switch -Wswitch-enum -Wno-declaration-after-statement $(if $(WERROR),-Werror)
# No fused multiply-adds and no reordering, so that every host computes the same bits. The other
# two flags change no result, and let loops with roots and comparisons vectorise.
ARITHMETIC = -ffp-contract=off -fno-math-errno -fno-trapping-math
# PostgreSQL's headers need -fwrapv. Elsewhere it only keeps loops over a[first + i] from vectorising.
HOST_CFLAGS = -std=gnu11 -D_GNU_SOURCE -Isrc $(filter-out -fwrapv,$(CFLAGS)) -O3 -fPIC $(WARNINGS) \
	$(ARITHMETIC) $(SANITIZE)
# Given a prefix to install under, PGXS would look for the server's headers there too.
PG_HEADERS := $(shell $(PG_CONFIG) --includedir-server)
PG_INCLUDES = -isystem $(PG_HEADERS) $(patsubst -I/%,-isystem /%,$(CPPFLAGS))

# A file named *.real.c is compiled twice, for fp32 and fp64 (see model/generic.h).
objects = $(patsubst %.c,$(BUILD)/%.o,$(1)) $(patsubst %.c,$(BUILD)/%.fp64.o,$(filter %.real.c,$(1)))

MODEL_OBJECTS = $(call objects,$(wildcard src/model/*.c))
SHARED_OBJECTS = $(MODEL_OBJECTS) $(call objects,$(wildcard src/protocol/*.c))
ONNX_OBJECTS = $(call objects,$(wildcard src/onnx/*.c))
PG_OBJECTS := $(call objects,$(sort $(shell find src/pg -name '*.c')))
CPU_ENGINE_OBJECTS = $(call objects,$(wildcard src/engine/*.c))
WORKER_OBJECTS = $(call objects,$(wildcard src/worker/*.c src/worker/*/*.c)) $(CPU_ENGINE_OBJECTS)
WORKER_LIBS = $(BLAS_LIBS) -pthread -ldl $(MODEL_LIBS)

COMPILE = @mkdir -p $(@D); echo CC $@; $(CC) $(HOST_CFLAGS) $(MODULE_CFLAGS) -MMD -MP -c $< -o $@
LINK = @echo LD $@; $(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) -o $@ $(filter %.o,$^)

$(PG_OBJECTS): MODULE_CFLAGS = $(PG_INCLUDES) -fwrapv -Wno-unused-parameter
$(WORKER_OBJECTS): MODULE_CFLAGS = $(BLAS_CFLAGS)

# With another PG_CONFIG, what was compiled against the last one's headers is stale.
.PHONY: always
$(PG_OBJECTS): $(BUILD)/headers
$(BUILD)/headers: always
	@mkdir -p $(@D); echo '$(PG_HEADERS)' | cmp -s - $@ || echo '$(PG_HEADERS)' >$@

$(BUILD)/%.fp64.o: %.c
	$(COMPILE) -DBPN_DOUBLE
$(BUILD)/%.o: %.c
	$(COMPILE)

include src/build_id.mk
$(BUILD)/src/protocol/build_id.o: $(SOURCES)
$(BUILD)/src/protocol/build_id.o: MODULE_CFLAGS = $(BUILD_ID_FLAG)

$(BUILD)/bpn.so: $(PG_OBJECTS) $(ONNX_OBJECTS) $(SHARED_OBJECTS)
	$(LINK) -shared -Wl,-Bsymbolic -ldl $(MODEL_LIBS)

$(BUILD)/bpn_worker: $(WORKER_OBJECTS) $(SHARED_OBJECTS)
	$(LINK) $(WORKER_LIBS)

PRODUCTS = $(BUILD)/bpn.so $(BUILD)/bpn_worker $(if $(NVCC),$(BUILD)/libbpn_cuda.so)

.PHONY: $(BUILD)/libbpn_cuda.so install-products uninstall-products
$(BUILD)/libbpn_cuda.so:
	@$(MAKE) --no-print-directory -C cuda BUILD=$(abspath $(BUILD)) NVCC=$(NVCC)

all: $(PRODUCTS)
install: install-products
uninstall: uninstall-products

install-products: $(PRODUCTS)
	$(MKDIR_P) '$(DESTDIR)$(pkglibdir)'
	$(INSTALL_SHLIB) $^ '$(DESTDIR)$(pkglibdir)/'

uninstall-products:
	rm -f $(foreach file,bpn.so bpn_worker libbpn_cuda.so,'$(DESTDIR)$(pkglibdir)/$(file)')

-include $(shell find $(BUILD)/src $(BUILD)/test -name '*.d' 2>/dev/null)
