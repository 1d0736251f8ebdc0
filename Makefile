PYTHON ?= python3
BIN := .venv/bin
PYTEST_ARGS ?= -n auto --maxprocesses 4
FAST_TESTS := rules config support db destinations/test_sender.py dicom/objects dicom/reading \
	dicom/network/test_listener.py imaging/test_eligibility.py jobs/analysis \
	jobs/pipeline/test_ingest.py jobs/pipeline/test_score.py jobs/pipeline/test_report.py \
	web/test_api.py releases/test_surface.py test_manual.py

.PHONY: install demo test test-fast lint soak bench

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -e '.[dev,postgres,sso]'
	touch $@

demo: install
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

soak: install
	$(BIN)/python -m benchmarks.soak $(ARGS)

bench: install
	for each in scoring intake node; do $(BIN)/python -m benchmarks.$$each $(PHOTOGRAPHS) || exit; done
