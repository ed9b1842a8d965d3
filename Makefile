BIN := .venv/bin
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'

# An environment is stale if its Python is gone or too old, if it has been moved, or if PYTHON names another version.
STALE := $(shell { $(BIN)/python $(NEW_ENOUGH) && grep -qF "$$(pwd -P)/.venv" $(BIN)/pip \
	$(if $(PYTHON),&& test "$$($(PYTHON) -V)" = "$$($(BIN)/python -V)"); } 2>/dev/null || echo new-environment)
PYTHON ?= python3

.PHONY: new-environment check test ports lint generate mutants signatures mutation bench soak

check: .venv/installed  ## Run the conformance suite on the reference
	$(BIN)/muster check --strict --allow-incomplete -j 2

test: .venv/installed  ## Run the project's own tests
	$(BIN)/pytest -n 2 -m 'not ports'

ports: .venv/installed  ## Judge and fuzz the reference, the conforming variant, the Node port and the Go port
	$(BIN)/pytest -n 2 -m ports

lint: .venv/installed  ## Check style, types, import rules and generated files
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/mypy --strict tools/muster_tools/starters/python/protocol/transport.py --no-namespace-packages
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m muster_tools.generate --check

generate: .venv/installed  ## Rewrite the schemas, tables and diagrams in spec/ and docs/, and lay the fixtures out
	$(BIN)/python -m muster_tools.generate

mutants: .venv/installed  ## Prove that the cases catch every planted fault
	$(BIN)/muster mutants

signatures: .venv/installed  ## Measure which cases each planted fault fails, by which reports group failures; this is slow
	$(BIN)/muster mutants --record

mutation: .venv/installed  ## Score the cases against mechanical mutants of the core; this is slow
	$(BIN)/pip install --quiet --editable '.[mutation]'
	$(BIN)/python tools/bench/mutation/score.py --per-site 2

soak: .venv/installed  ## Run three servers through 300 spawns and many mishaps, five times; this is slow
	for seed in 1 2 3 4 5; do MUSTER_SOAK=$$seed $(BIN)/pytest -s tools/tests/test_soak.py || exit 1; done

bench: .venv/installed  ## Measure speed beside the baselines
	$(BIN)/pytest tools/bench --benchmark-quiet -m goal

# Python 3.11 reads a .pth file in the locale's encoding, so ours is made relative: this folder's name may not be ASCII.
.venv/installed: pyproject.toml $(STALE)
	$(BIN)/pip install --quiet --editable '.[dev]'
	printf '../../../../%s\n' reference conformance tools | tee .venv/lib/python*/site-packages/*muster_spec.pth >/dev/null
	$(BIN)/python -m compileall -q reference conformance tools
	touch $@

new-environment:
	@$(PYTHON) $(NEW_ENOUGH) || { echo "Muster needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12"; exit 2; }
	$(PYTHON) -m venv --clear .venv
