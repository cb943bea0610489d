EXTENSION = bpn
BPN_VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" bpn.control)
DATA = $(wildcard sql/bpn--*.sql)
REGRESS = $(sort $(basename $(notdir $(wildcard expected/*.out))))
REGRESS_OPTS = --load-extension=bpn --encoding=UTF8 --no-locale

PG_CONFIG ?= pg_config
BUILD ?= build
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
PYTHON ?= python3

include cuda/toolkit.mk
ifneq ($(and $(CUDA_RELEASE),$(if $(TOOLKIT_ARCHS),,none)),)
$(warning building without GPU support: $(NVCC) is of CUDA $(CUDA_RELEASE), and bpn needs 12.0 or later)
override NVCC :=
endif

# These goals install PostgreSQL if need be, so they must start without it.
SELF_CONTAINED = demo test bench lint fuzz matrix dist deb distcheck
ifneq ($(filter $(SELF_CONTAINED),$(MAKECMDGOALS)),)

export PG_CONFIG BUILD NVCC PYTHON BPN_VERSION
.PHONY: $(SELF_CONTAINED)
$(SELF_CONTAINED):
	@MAKE='$(MAKE)' scripts/$@

else

EXTRA_CLEAN = $(BUILD) results regression.diffs regression.out
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's server headers were not found: install them, or set PG_CONFIG)
endif
include $(PGXS)
include src/build.mk
include test/build.mk

endif
