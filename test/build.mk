# The C test programs. scripts/test runs them.

$(BUILD)/engine_test: $(call objects,$(wildcard test/engine/*.c)) $(CPU_ENGINE_OBJECTS) $(MODEL_OBJECTS)
	$(LINK) $(WORKER_LIBS)
