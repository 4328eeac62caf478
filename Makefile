BIN := .venv/bin

.PHONY: demo test lint format docs constraints

demo: .venv/installed
	@$(BIN)/tooltare demo

test: .venv/installed-dev
	$(BIN)/pytest --quiet --numprocesses auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/mypy --platform darwin
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: .venv/installed
	$(BIN)/python scripts/cli_reference.py > docs/reference/cli.md

constraints: .venv/installed-dev
	$(BIN)/pip install --quiet --upgrade --upgrade-strategy eager --editable '.[dev]'
	$(BIN)/pip list --format freeze --exclude tooltare --exclude pip > constraints.txt

$(BIN)/pip:
	@python=$$(PYTHON="$(PYTHON)" scripts/find-python) && "$$python" -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/installed
