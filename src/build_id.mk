# The build id: the release, and a checksum of every source. A backend talks only to a worker that
# has its id, and a worker loads only a CUDA library that has it.

TOP := $(dir $(lastword $(MAKEFILE_LIST)))..
SOURCES := $(sort $(shell find $(TOP)/src $(TOP)/cuda -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')) \
	$(TOP)/bpn.control
RELEASE := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(TOP)/bpn.control)
BUILD_ID_FLAG = -DBPN_BUILD_ID='"$(RELEASE)+$(shell cat $(SOURCES) | cksum | cut -d' ' -f1)"'
