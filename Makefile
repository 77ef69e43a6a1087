PYTHON ?= python3
BIN := .venv/bin

.PHONY: book lint test test-slow test-verl resolve-environment install

book: install  ## With PROFILE=smoke, laptop, gpu or paper, every study is computed and none is read from a table.
	$(BIN)/cotlen book $(if $(PROFILE),--profile $(PROFILE))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -m "not slow"

test-slow: install  ## Some of these need chromium, bubblewrap or Slurm, and skip without.
	$(BIN)/python -m pip install --quiet --editable ".[test-slow]"
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup -m "slow and not verl"

test-verl:  ## verl runs on Python up to 3.12, which micromamba supplies.
	test -d .venv-verl || micromamba create --quiet --yes --prefix ./.venv-verl --channel conda-forge python=3.12 pytorch-cpu=2.13 pip
	.venv-verl/bin/python -m pip install --quiet --editable ".[test,verl]"
	.venv-verl/bin/python -m pytest -q -m verl tests/rl

resolve-environment: install  ## Fails unless the pins of environment.yml resolve together. Installs none of them.
	$(BIN)/python -m pip install --quiet "uv>=0.14"
	sed -n 's/^      - //p' environment.yml | $(BIN)/uv pip compile - --quiet --python $(BIN)/python \
		--python-version 3.12 --python-platform x86_64-manylinux_2_34 >/dev/null

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[book,test]"
	touch $@
