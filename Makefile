PYTHON ?= python3
BIN := .venv/bin
CYTHON := $(wildcard knn/*.pyx knn/*.pxd knn/*/*.pyx knn/*/*.pxd)
COMPILED := pyproject.toml setup.py $(CYTHON) $(wildcard knn/*/*.h)
KERNEL_TESTS := tests/kernels tests/metrics tests/search

.PHONY: demo pictures test test-simd test-install sanitize lint race bench profile

demo: .venv/.dev
	$(BIN)/python examples/digits.py

pictures: .venv/.dev
	$(BIN)/python docs/draw.py
	$(BIN)/python -m benchmarks.chart

test: .venv/.dev
	$(BIN)/pytest -q

test-simd: .venv/.dev
	set -e; for name in $$($(BIN)/python -c 'from knn._runtime import dispatch; print(*dispatch.SUPPORTED)'); do \
		echo "KNN_SIMD=$$name"; KNN_SIMD=$$name $(BIN)/pytest -q $(KERNEL_TESTS); done

test-install: .venv/.dev
	bash tests/install.sh $(BIN)/python $(PYTHONS)

sanitize: .venv/.dev
	bash tests/sanitize_threads.sh $(BIN)/python tests/runtime/test_pool.py
	bash tests/sanitize.sh $(BIN)/python $(KERNEL_TESTS) tests/capi tests/storage

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(CYTHON) examples/cython/*.pyx
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml \
		knn._runtime.dispatch knn._runtime.matrices knn._runtime.native_index knn._runtime.pool \
		knn._learning.curve_loops knn._learning.sorted_counts knn._metrics.column_loops \
		knn._voting.row_hashes knn._voting.tally

race: .venv/.bench
	$(BIN)/python -m benchmarks.race $(ARGS)

bench: .venv/.bench
	$(BIN)/pytest benchmarks $(ARGS)

profile: .venv/.bench
	PATH="$(BIN):$$PATH" python -m benchmarks.hotspots $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.dev: $(COMPILED) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	touch $@

.venv/.bench: pyproject.toml | .venv/.dev
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	touch $@
