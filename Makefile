PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test lint bench plugin qgis test-qgis

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/crackgis demo

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

plugin: $(READY)
	$(BIN)/python qgis_plugin/build.py $(PLUGIN_OPTIONS)

# With QGIS_PREFIX=/usr, the system's QGIS is used in place of conda-forge's.
export QGIS_PREFIX ?= $(CURDIR)/.qgis

$(QGIS_PREFIX)/bin/qgis:
	micromamba create --yes --quiet --prefix $(QGIS_PREFIX) --channel conda-forge 'qgis=3.44' pytest

qgis: $(QGIS_PREFIX)/bin/qgis

test-qgis: plugin qgis
	qgis_plugin/in_qgis.sh qgis_plugin/tests/run_all.py

bench: plugin qgis
	$(BIN)/python benchmarks/speed.py
	qgis_plugin/in_qgis.sh benchmarks/plugin.py
