ifneq ($(shell uname -s),Linux)
$(error hazard-trace works on Linux only)
endif

PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(shell find tracer/native -type f; $(PYTHON) -I -S tools/generate_headers.py 2>/dev/null)
CXX_SOURCES := $(shell find tracer tests examples benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.cu')
NEW_PYTHON := $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check -C build-dir=build/native
option = $(if $(2),--$(1) "$(2)")
GPU_OPTIONS = $(call option,simulate,$(SIMULATE)) $(call option,llama,$(LLAMA)) \
	$(call option,model,$(MODEL)) $(call option,only,$(ONLY)) \
	$(call option,time-limit,$(TIME_LIMIT)) $(call option,output,$(OUTPUT))

.PHONY: bench bench-detection soak demo demo-prove example test test-slow test-upstream test-torch test-gpu wheelhouse lint format wheel clean

demo: .venv/demo.stamp
	$(BIN)/python examples/demo.py

demo-prove: .venv/demo.stamp
	$(BIN)/python examples/prove_smollm2.py

example: .venv/demo.stamp
	$(BIN)/python examples/record_example.py

test: .venv/dev.stamp
	$(BIN)/pytest -n auto

test-slow: .venv/dev.stamp
	$(BIN)/pytest -n auto --dist loadgroup -m "slow and not upstream and not torch"

# Decoding that build's line tables would be most of each run, so the runs share what they find.
test-upstream: .venv/dev.stamp
	$(BIN)/python tests/support/upstream.py
	rm -rf build/lines && mkdir build/lines
	HAZARD_TRACE_SHARED_LINES="$(CURDIR)/build/lines" $(BIN)/pytest -n auto -m upstream

test-torch: .venv/dev.stamp
	$(BIN)/python tests/support/torch_builds.py
	$(BIN)/pytest -n auto --dist loadgroup -m torch

# It needs no network, so it installs nothing into .venv.
# tests/gpu/__main__.py describes its steps and variables.
test-gpu:
	@$(NEW_PYTHON)
	@PYTHONPATH=tests:benchmarks:examples $(PYTHON) -P -m gpu $(GPU_OPTIONS)

wheelhouse:
	@$(NEW_PYTHON)
	@PYTHONPATH=tests $(PYTHON) -P -m gpu.wheelhouse

bench soak: .venv/dev.stamp
	$(BIN)/python benchmarks/harness.py $@ $(ONLY)

bench-detection: .venv/dev.stamp
	$(BIN)/python benchmarks/detection.py
	$(BIN)/python benchmarks/torch_detection.py

lint: .venv/dev.stamp build/typed/hazard_trace
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=build/typed $(BIN)/mypy -p hazard_trace
	MYPYPATH=build/typed:examples:benchmarks:tests $(BIN)/mypy examples/*.py benchmarks/*.py tools/*.py
	MYPYPATH=build/typed:examples:benchmarks:tests $(BIN)/mypy -p gpu
	@$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: .venv/dev.stamp
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CXX_SOURCES)

wheel: $(BIN)/pip
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

clean:
	rm -rf .venv build dist

$(BIN)/pip:
	@$(NEW_PYTHON)
	$(PYTHON) -m venv .venv

.venv/%.stamp: pyproject.toml CMakeLists.txt $(NATIVE) | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@

# mypy finds a package by its path, so the three folders are linked in under their installed names.
build/typed/hazard_trace:
	mkdir -p $@
	ln -s ../../../tracer ../../../sanitizer ../../../viewer $@
