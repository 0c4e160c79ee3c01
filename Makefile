PYTHON ?= python3
BIN := .venv/bin
# Mapping on a CPU needs only the first. The second adds torch and the developers' tools.
ENGINE := .venv/.engine
READY := .venv/.ready

.PHONY: install demo test test-slow test-slow-core lint bench bench-gpu plugin qgis test-qgis tools wine test-windows

install: $(READY)

$(ENGINE): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q crackgis
	touch $@

$(READY): $(ENGINE) constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,torch]"
	touch $@

demo: $(ENGINE)
	$(BIN)/crackgis demo

test: $(READY)
	$(BIN)/pytest -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest -m slow

# The slow tests that CI has time for: the tutorial, real photos, whole flights, reviews over two years, and the deliverables.
test-slow-core: $(READY)
	$(BIN)/pytest -m slow tests/cli tests/reporting tests/segmentation \
		$(patsubst %,tests/end_to_end/test_%.py,faces flights real_structures reviewed_years)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/python qgis_plugin/check.py

plugin: $(ENGINE)
	$(BIN)/python qgis_plugin/build.py $(PLUGIN_OPTIONS)

# With QGIS_PREFIX=/usr, the system's QGIS is used in place of conda-forge's.
export QGIS_PREFIX ?= $(CURDIR)/.qgis

$(QGIS_PREFIX)/bin/qgis:
	micromamba create --yes --quiet --prefix $(QGIS_PREFIX) --channel conda-forge 'qgis=3.44' pytest

qgis: $(QGIS_PREFIX)/bin/qgis

test-qgis: $(READY) plugin qgis
	qgis_plugin/in_qgis.sh qgis_plugin/tests/run_all.py

# Other people's programs, by which the slow tests judge the PostGIS recipe and the glTF model.
export TOOLS_PREFIX ?= $(CURDIR)/.tools

$(TOOLS_PREFIX)/.ready:
	micromamba create --yes --quiet --prefix $(TOOLS_PREFIX) --channel conda-forge 'postgis>=3.4' libgdal-pg
	npm install --prefix $(TOOLS_PREFIX)/node --silent --no-audit --no-fund gltf-validator@2.0.0-dev.3.10
	touch $@

tools: $(TOOLS_PREFIX)/.ready

.windows/.ready: pyproject.toml .ci/windows/set_up.sh | $(READY)
	.ci/windows/set_up.sh
	touch $@

wine: .windows/.ready

# Wine takes twice as long, so by default these are the quick tests that handle files and processes. For all, give `tests`.
WINDOWS_TESTS ?= tests/cli/test_logs.py tests/store $(patsubst %,tests/pipeline/test_%.py,cache publishing reruns tasks)

test-windows: plugin wine
	.ci/windows/test.sh $(WINDOWS_TESTS)

PEERS := .bench/peers

$(PEERS)/.ready: benchmarks/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	touch $@

bench: $(READY) plugin qgis $(PEERS)/.ready
	$(BIN)/python -m compileall -q crackgis
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/against_colmap.py
	$(BIN)/python benchmarks/cores.py
	$(BIN)/python benchmarks/projection.py
	$(BIN)/python benchmarks/peers.py $(PEERS)/bin/python
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/growth.py --only speed
	$(BIN)/python benchmarks/archives.py
	$(BIN)/python benchmarks/runtimes.py
	ONEDNN_MAX_CPU_ISA=AVX2 $(BIN)/python benchmarks/runtimes.py
	qgis_plugin/in_qgis.sh benchmarks/plugin.py

bench-gpu: $(READY)
	$(BIN)/python benchmarks/gpu.py $(BENCH_OPTIONS)
