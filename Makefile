PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
EXTRAS := forecast,server,dask,sign,dev

.PHONY: demo test quick lint bench up down constraints

demo: .venv/.forecast
	$(BIN)/oneread demo demo

test: .venv/.all
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# Importing the built-in task's tests alone would take much of the time.
quick: .venv/.all
	$(BIN)/pytest --quiet -m "not slow" --ignore tests/training

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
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

.venv/.forecast: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[forecast]'
	touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$(EXTRAS)]'
	touch $@ .venv/.forecast
