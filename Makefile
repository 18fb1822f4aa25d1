# Needs Python 3.11+ and make. Everything else is installed from uv.lock into .tools/ and .venv/.
#
#   make                                     all studies and the report
#   make STUDY=figure1 POINT="gamma=0.01"    one study, or one point of it
#   make CONFIG=my.yaml ARGS="--cores 4"     more configuration, and options for Snakemake
#   make test                                linters, tests and the quick configuration
#   make docs                                the manual, as a site in docs/_site/
#   make regenerate                          recompute everything and compare with results/

PYTHON ?= python3
UV_VERSION := 0.14.0
UV := .tools/uv-$(UV_VERSION)/bin/uv
SYNC := UV_PROJECT_ENVIRONMENT=.venv $(UV) sync --locked --inexact
BIN := .venv/bin
READY := .venv/.synced
LAUNCH := $(BIN)/python workflow/scripts/launch.py
SNAKEMAKE := $(LAUNCH) --profile workflow/profiles/local
SELECTION := $(if $(CONFIG),--configfile $(CONFIG)) \
	$(if $(STUDY),--config "run=$(STUDY)") $(if $(POINT),--config "point=$(POINT)")
FRESH := results/regenerated

.PHONY: all quick heavy cluster report rulegraph regenerate benchmark docs test install-test lint setup setup-cluster clean
.NOTPARALLEL:

all: $(READY)
	$(SNAKEMAKE) $(SELECTION) $(ARGS)

quick heavy: $(READY)
	$(SNAKEMAKE) --configfile workflow/configs/$@.yaml $(SELECTION) $(ARGS)

cluster: setup-cluster
	$(LAUNCH) --profile workflow/profiles/slurm $(SELECTION) $(ARGS)

report: all
	$(SNAKEMAKE) $(SELECTION) $(ARGS) --report results/report.html

rulegraph: $(READY)
	$(SNAKEMAKE) --configfile workflow/configs/quick.yaml --rulegraph | dot -Tsvg > docs/pipeline/rulegraph.svg

regenerate: $(READY)
	rm -rf $(FRESH)
	$(SNAKEMAKE) $(ARGS) --config store=$(FRESH)/store output=$(FRESH) paper=$(FRESH)/certest.pdf
	$(BIN)/python workflow/scripts/compare.py results/tables $(FRESH)/tables workflow/tolerances.yaml

benchmark: $(READY)
	$(SYNC) --group benchmark
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(READY)
	$(SYNC) --group docs
	rm -rf docs/_site docs/examples
	$(BIN)/sphinx-build --quiet --fail-on-warning docs docs/_site

test: lint
	$(BIN)/pytest --numprocesses auto --dist worksteal
	$(MAKE) quick

install-test: $(READY)
	.ci/install $(abspath $(UV))

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint
	$(BIN)/lint-imports

setup: $(READY)

setup-cluster: $(READY)
	$(SYNC) --group cluster

clean:
	rm -rf .snakemake results/store $(FRESH)

$(READY): pyproject.toml uv.lock $(UV)
	$(SYNC)
	$(BIN)/python -m compileall -q src
	touch $@

$(UV):
	$(PYTHON) -m venv .tools/uv-$(UV_VERSION)
	.tools/uv-$(UV_VERSION)/bin/pip install --quiet uv==$(UV_VERSION)
