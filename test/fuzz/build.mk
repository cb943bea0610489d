# The fuzzers. scripts/fuzz builds them with clang and the sanitizers, in a folder of their own.

$(BUILD)/fuzz_model: $(BUILD)/test/fuzz/model.o $(ONNX_OBJECTS) $(MODEL_OBJECTS)
	$(LINK) -fsanitize=fuzzer $(MODEL_LIBS)

$(BUILD)/fuzz_messages: $(BUILD)/test/fuzz/messages.o $(WORKER_LIBRARY)
	$(LINK) -fsanitize=fuzzer $(WORKER_LIBS)

$(BUILD)/fuzz_text: $(BUILD)/test/fuzz/text.o $(MODEL_OBJECTS)
	$(LINK) -fsanitize=fuzzer $(MODEL_LIBS)

$(BUILD)/fuzz_seeds: $(BUILD)/test/fuzz/seeds.o $(SHARED_OBJECTS)
	$(LINK) $(MODEL_LIBS)

.PHONY: fuzzers
fuzzers: $(BUILD)/fuzz_model $(BUILD)/fuzz_messages $(BUILD)/fuzz_text $(BUILD)/fuzz_seeds
