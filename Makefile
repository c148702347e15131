PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
EXTRAS := forecast,server,dask,sign,dev
FLOORS ?= .venv/floors

.PHONY: demo full-demo test quick floors slurm lint bench up down constraints

demo: .venv/.core
	$(BIN)/oneread demo --quick
	@echo "For the full demo, 20 forecasters (M00 to M19) on two simulated CNC machines, run: make full-demo"
	@echo "That installs torch, and takes a few minutes. To use oneread yourself: . .venv/bin/activate"

full-demo: .venv/.forecast
	$(BIN)/oneread demo

test: .venv/.all
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder \
		--durations 20

# Importing the built-in task's tests alone would take much of the time.
quick: .venv/.all
	$(BIN)/pytest --quiet -m "not slow" --ignore tests/training

# The guards, a workspace under both MLflows, and what leans on the other libraries, at the lowest
# versions that pyproject.toml admits. The lowest torch is a download of some GB.
floors: .venv/.all $(FLOORS)/.installed
	ONEREAD_TEST_NEWER_PYTHON=$(abspath $(BIN))/python $(FLOORS)/bin/python -m pytest -m "not slurm" \
		tests/registry/test_guards.py tests/registry/test_mlflow_versions.py \
		tests/registry/test_protocol.py tests/registry/test_storage.py tests/tracking_server/test_auth.py \
		tests/tracking_server/test_limits.py tests/platform tests/reporting/test_aggregate.py \
		tests/reporting/test_queries.py tests/steps/test_init_explorations.py \
		tests/steps/test_splitting.py tests/training

# Slurm's daemons listen on every address, so they get a network that has only loopback. They look
# up no name at all unless it has a second address.
slurm: .venv/.all
	unshare --net sh -ec 'ip link set lo up; ip address add 127.0.0.2/8 dev lo; \
		exec $(BIN)/pytest -m slurm tests/runtime/test_slurm.py'

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers auto
	$(BIN)/lint-imports

bench: .venv/.all
	$(BIN)/python -m benchmarks $(ONLY)

up: .env
	docker compose up --build --detach --wait
	@echo "oneread is up. The user is admin, and the password is ONEREAD_ADMIN_PASSWORD in .env."

down:
	docker compose down

.env:
	@umask 077; for name in POSTGRES_PASSWORD S3_ACCESS_KEY S3_SECRET_KEY ONEREAD_ADMIN_PASSWORD; do \
		echo "$$name=$$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')"; done > $@

# Pins whatever .venv holds now. Local suffixes such as +cpu go, so that any build of a pin fits.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "oneread needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.forecast: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[forecast]'
	touch $@ .venv/.core

.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$(EXTRAS)]'
	touch $@ .venv/.forecast .venv/.core

# Each `>=1.2` becomes `~=1.2.0`: the last patch of the oldest series.
$(FLOORS)/.installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv $(FLOORS)
	sed -nE '/^dependencies/,/^server/p' pyproject.toml | grep -oE '"[][a-z0-9-]+>=[0-9.]+[",]' \
		| sed -E 's/"([a-z0-9-]+).*>=([0-9.]+)./\1~=\2.0/; s/=[0-9]+\.0$$/&.0/' > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet --constraint $(FLOORS)/floors.txt \
		--editable '.[forecast,server]' hypothesis openpyxl pytest
	touch $@
