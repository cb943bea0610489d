# The C test programs, which scripts/test runs. Each file in test/unit is one, and prints TAP.

UNIT_TESTS = $(patsubst test/unit/%.c,$(BUILD)/unit/%,$(wildcard test/unit/*.c))
WORKER_LIBRARY = $(filter-out %/main.o,$(WORKER_OBJECTS)) $(SHARED_OBJECTS)

$(BUILD)/engine_test: $(call objects,$(wildcard test/engine/*.c)) $(CPU_ENGINE_OBJECTS) $(SHARED_OBJECTS)
	$(LINK) $(WORKER_LIBS)

$(UNIT_TESTS): $(BUILD)/unit/%: $(BUILD)/test/unit/%.o $(WORKER_LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(WORKER_LIBS)

# A CUDA engine that can be made to fault. It shares the real one's objects, so it comes second.
.PHONY: c-tests test-programs faulty-engine
faulty-engine: $(BUILD)/libbpn_cuda.so
	@$(MAKE) --no-print-directory -C cuda BUILD=$(abspath $(BUILD)) NVCC=$(NVCC) FAULTS=1

# The same faults, for a host without a GPU.
$(BUILD)/faults/mock_gpu.so: $(BUILD)/test/faults/mock_gpu.o $(CPU_ENGINE_OBJECTS) $(SHARED_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared $(WORKER_LIBS)

HOST_MOCKS = $(BUILD)/faults/mock_cgroup.so $(BUILD)/faults/mock_driver.so
$(HOST_MOCKS): $(BUILD)/faults/%.so: $(BUILD)/test/faults/%.o
	@mkdir -p $(@D)
	$(LINK) -shared -ldl

c-tests: $(BUILD)/engine_test $(UNIT_TESTS)
test-programs: c-tests $(BUILD)/faults/mock_gpu.so $(HOST_MOCKS) $(if $(NVCC),faulty-engine)

-include test/fuzz/build.mk
