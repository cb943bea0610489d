# Builds $(BUILD)/libbpn_cuda.so. With FAULTS=1 it builds $(BUILD)/faults/libbpn_cuda.so instead,
# for tests: there a learning rate of 0.000666 makes a kernel write to an illegal address.

BUILD ?= $(abspath ../build)
NVCC ?= nvcc
include toolkit.mk
CUDA_ARCHS ?= $(TOOLKIT_ARCHS)
CUDA_HOME ?= $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)

OBJECT_DIR := $(BUILD)/cuda
OBJECTS := $(patsubst %.cu,$(OBJECT_DIR)/%.o,$(wildcard *.cu))
LIBRARY := $(BUILD)/libbpn_cuda.so
ifeq ($(FAULTS),1)
OBJECTS := $(OBJECTS:%/engine.o=%/engine_faults.o)
LIBRARY := $(BUILD)/faults/libbpn_cuda.so
endif

TARGETS := $(foreach arch,$(CUDA_ARCHS),-gencode=arch=compute_$(arch),code=sm_$(arch)) \
	-gencode=arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))
# A switch that misses a value is an error, in code that the host compiles: see traits.cuh.
FLAGS := -std=c++17 -O3 -lineinfo -I../src $(TARGETS) -Xcompiler=-fPIC,-Wall,-Wextra,-Werror=switch
ifeq ($(WERROR),1)
FLAGS += -Werror=all-warnings -Xcompiler=-Werror
endif
COMPILE = $(NVCC) $(FLAGS) $(NVCCFLAGS) -MMD -MP -c $< -o $@

$(LIBRARY): $(OBJECTS) exports.map
	@mkdir -p $(@D)
	$(NVCC) $(TARGETS) -shared -cudart=static $(OBJECTS) -lcublasLt -o $@ \
		-Xlinker=--version-script=exports.map,--no-undefined,-rpath=$(CUDA_HOME)/lib64

# The exact forms of exp, division and roots are long, and bf16's error hides the difference.
$(OBJECT_DIR)/fused_%.o: FLAGS += -use_fast_math
# Predictions must have the CPU's bits, whatever NVCCFLAGS asks for.
$(OBJECT_DIR)/scoring.o: override NVCCFLAGS += -fmad=false -ftz=false -prec-div=true

include ../src/build_id.mk
$(OBJECT_DIR)/entry.o: $(SOURCES)
$(OBJECT_DIR)/entry.o: FLAGS += $(BUILD_ID_FLAG)

$(OBJECT_DIR)/%.o: %.cu Makefile toolkit.mk | $(OBJECT_DIR)
	$(COMPILE)

$(OBJECT_DIR)/engine_faults.o: engine.cu Makefile toolkit.mk | $(OBJECT_DIR)
	$(COMPILE) -DBPN_FAULTS

$(OBJECT_DIR):
	mkdir -p $@

-include $(OBJECTS:.o=.d)
