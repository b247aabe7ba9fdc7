# Each target does its own set-up. It uses the PyTorch of $(PYTHON) if there is one, and installs
# whatever is missing into $(VENV), never into that Python.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
LIBRARY_BUILD ?= $(BUILD)/library
MAX_JOBS ?= $(shell nproc)
SANITIZER ?= address,undefined
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
GPU_FLAGS ?=
WHEEL_FLAGS ?=
FUZZ_FLAGS ?= -seed=1 -runs=20000

active_python := $(shell command -v $(PYTHON))
export PYTHONPATH := $(CURDIR)/python$(if $(PYTHONPATH),:$(PYTHONPATH))
# For a CMake that pip installed.
export PATH := $(abspath $(VENV))/bin:$(PATH)

# $(call python_with,test) is a Python that has PyTorch and requirements/test.txt.
python_with = $(shell $(active_python) tools/environment.py $(VENV) $(1))$(if \
  $(filter 0,$(.SHELLSTATUS)),,$(error The Python environment could not be set up))
configure = cmake -S . -B $(1) $(if $(shell command -v ninja),-G Ninja) \
  -DPython_EXECUTABLE=$(call python_with) $(CMAKE_FLAGS)
checkout_info := python/torch_blit_checkout.egg-info
ptx_builds := $(BUILD)/ptx-7.5 $(BUILD)/ptx-8.0
fitting := $(LIBRARY_BUILD)/tools/fit_tiles
comma := ,
cpp_build = $(BUILD)/test-$(subst $(comma),-,$(SANITIZER))

.PHONY: build demo test test-cpp test-python test-gpu fuzz fit-tiles lint lint-workflows tidy reference \
  wheel check-wheel check-packages clean $(ptx_builds)
.NOTPARALLEL:

build:
	$(call configure,$(LIBRARY_BUILD))
	cmake --build $(LIBRARY_BUILD) --parallel $(MAX_JOBS)
	cmake --install $(LIBRARY_BUILD) --prefix python/torch_blit
	@# What pip would record, so that TORCH_BLIT=1 works with python/ on PYTHONPATH.
	@mkdir -p $(checkout_info)
	@printf 'Metadata-Version: 2.1\nName: torch-blit-checkout\nVersion: 0\n' >$(checkout_info)/PKG-INFO
	@printf '[torch.backends]\ntorch_blit = _torch_blit_autoload:start\n' >$(checkout_info)/entry_points.txt

demo: build
	$(call python_with) examples/demo.py

test: build test-cpp test-python

test-cpp:
	$(call configure,$(cpp_build)) -DTORCH_BLIT_TESTS=ON -DTORCH_BLIT_SANITIZER=$(SANITIZER)
	cmake --build $(cpp_build) --parallel $(MAX_JOBS)
	ctest --test-dir $(cpp_build) --output-on-failure --no-tests=error

test-python: build
	$(call python_with,test) -m pytest $(PYTEST_FLAGS)

test-gpu: build $(ptx_builds)
	$(call python_with,test) tools/check_gpu.py $(GPU_FLAGS) --logs $(BUILD)/gpu-checks \
	  --from-ptx $(ptx_builds)

# An older card's code, which a newer card compiles from its PTX.
$(ptx_builds): $(BUILD)/ptx-%:
	TORCH_CUDA_ARCH_LIST=$*+PTX $(call configure,$@)
	TORCH_CUDA_ARCH_LIST=$*+PTX cmake --build $@ --parallel $(MAX_JOBS)
	cmake --install $@ --prefix $@/installed

fuzz:
	cmake -S test/fuzz -B $(BUILD)/fuzz -DCMAKE_CXX_COMPILER=clang++
	cmake --build $(BUILD)/fuzz --parallel $(MAX_JOBS)
	$(BUILD)/fuzz/planner_fuzzer -artifact_prefix=$(BUILD)/fuzz/ -max_len=600 -len_control=0 \
	  -timeout=20 -verbosity=0 -print_final_stats=1 $(FUZZ_FLAGS)

# Times tiles on this GPU, and rewrites the weights of their cost model.
fit-tiles: CMAKE_FLAGS += -DTORCH_BLIT_FIT_TILES=ON
fit-tiles: build
	cmake --build $(LIBRARY_BUILD) --parallel $(MAX_JOBS) --target sweep_tiles fit_tiles
	$(call python_with) tools/fit_tiles/layouts.py >$(fitting)/layouts.txt
	$(fitting)/sweep_tiles <$(fitting)/layouts.txt >$(fitting)/sweep.txt
	$(fitting)/fit_tiles <$(fitting)/sweep.txt >$(fitting)/weights.h
	cp $(fitting)/weights.h csrc/cuda/tile/

lint:
	$(call python_with,lint) -m ruff check
	$(call python_with,lint) -m ruff format --check
	$(call python_with,lint test) -m mypy
	find csrc ops python test tools -path python/torch_blit -prune -o \
	  -regex '.*\.\(h\|cpp\|cu\|cuh\)' -print0 | xargs -0 clang-format --dry-run --Werror

lint-workflows:
	micromamba create --quiet --yes --prefix $(abspath $(BUILD))/actionlint --override-channels \
	  --channel conda-forge actionlint
	$(BUILD)/actionlint/bin/actionlint .github/workflows/*.yml

# Reads the compiler's flags from the two builds, so both are configured first.
tidy:
	$(call configure,$(BUILD)/tidy) -DTORCH_BLIT_UNITY=ON -DTORCH_BLIT_FIT_TILES=ON
	$(call configure,$(cpp_build)) -DTORCH_BLIT_TESTS=ON -DTORCH_BLIT_SANITIZER=$(SANITIZER)
	$(active_python) tools/tidy.py --jobs $(MAX_JOBS) $(BUILD)/tidy $(cpp_build)

reference: build
	$(call python_with) tools/reference.py >docs/reference.md

wheel:
	$(active_python) tools/build_wheel.py $(BUILD)/wheel --jobs $(MAX_JOBS) $(WHEEL_FLAGS)

check-wheel:
	$(active_python) tools/check_wheel.py $(BUILD)/wheel dist/*manylinux*.whl $(WHEEL_FLAGS)

check-packages:
	$(call python_with,test) tools/check_packages.py

clean:
	rm -rf $(BUILD) dist python/*.egg-info $(addprefix python/torch_blit/,lib include share)
