PYTHON ?= python3
BIN := .venv/bin
CPU_WHEELS ?= https://download.pytorch.org/whl/cpu
GPU_FILES := $(wildcard /dev/nvidia[0-9]* /proc/driver/nvidia/gpus/* /dev/dxg /dev/nvgpu)
PYTEST_ARGS ?= -n auto --maxprocesses 4
FAST_TESTS := rules config support db destinations/test_sender.py dicom/objects dicom/reading \
	dicom/network/test_listener.py imaging/test_eligibility.py jobs/analysis \
	jobs/pipeline/test_ingest.py jobs/pipeline/test_score.py jobs/pipeline/test_report.py \
	web/test_api.py releases/test_surface.py manual/test_pages.py
# It leaves a PyTorch that is installed alone. Other indexes would offer their CUDA build.
CPU_PYTORCH = PIP_CONFIG_FILE=/dev/null PIP_EXTRA_INDEX_URL= PIP_FIND_LINKS= $(BIN)/pip install \
	--no-deps --retries 0 --timeout 10 --index-url $(CPU_WHEELS) torch torchvision 2>/dev/null
# The first install compiles nothing, so Python must be free to keep the bytecode that it makes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-fast lint docs reference soak bench gpu-check

install: .venv/everything

.venv/node: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile -e '.$(if $(GPU_FILES),[train])'
	touch $@

.venv/everything: .venv/node
	test -n "$(GPU_FILES)" || $(CPU_PYTORCH) \
		|| echo "The CPU-only PyTorch cannot be had, so the default build is used."
	$(BIN)/pip install -e '.[dev,postgres,sso,train]'
	touch $@

demo: .venv/node
	$(BIN)/laserscar demo

test: install
	$(BIN)/pytest $(PYTEST_ARGS)

test-fast: install
	$(BIN)/pytest $(PYTEST_ARGS) --fast -k "not fuzz" $(addprefix tests/,$(FAST_TESTS))

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: install
	$(BIN)/mkdocs build

reference: install
	$(BIN)/python -m docs.tools.generate

soak: install
	$(BIN)/python -m benchmarks.soak $(ARGS)

bench: install
	for each in scoring intake node; do $(BIN)/python -m benchmarks.$$each $(PHOTOGRAPHS) || exit; done

# It installs nothing, so that it needs no network.
gpu-check:
	PYTHONPATH=.:training$${PYTHONPATH:+:$$PYTHONPATH} $(firstword $(wildcard $(BIN)/python) $(PYTHON)) \
		-m benchmarks.gpu $(PHOTOGRAPHS)
