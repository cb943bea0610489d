# What the toolkit of $(NVCC) can build. 12.0 lacks st.async, which the kernels for 9.0 use, so it
# gives those cards the ones for 8.0. Blackwell came with 12.8. One before 12.0 builds nothing.

CUDA_RELEASE := $(if $(NVCC),$(shell $(NVCC) --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p'))
cuda_at_least = $(filter $(1),$(shell printf '%s\n' $(1) $(or $(CUDA_RELEASE),0) | sort -V | head -n 1))

# Machine code for each of these, and PTX of the last for later cards.
TOOLKIT_ARCHS := $(strip $(if $(call cuda_at_least,12.0),80) $(if $(call cuda_at_least,12.1),90) \
	$(if $(call cuda_at_least,12.8),100 120))
