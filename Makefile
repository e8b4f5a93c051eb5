PYTHON ?= python3
DEV := .venv
DEMO := .venv-demo

.PHONY: test lint format demo bench soak constraints

test: lint
	$(DEV)/bin/pytest -n 2

lint: $(DEV)/installed
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

format: $(DEV)/installed
	$(DEV)/bin/ruff format
	$(DEV)/bin/ruff check --fix

demo: $(DEMO)/installed
	$(DEMO)/bin/python examples/char_lm.py

bench: $(DEV)/installed
	$(DEV)/bin/python benchmarks/write_speed.py
	$(DEV)/bin/python benchmarks/sink_speed.py
	$(DEV)/bin/python benchmarks/gpu_step.py
	$(DEV)/bin/python benchmarks/under_faults.py

soak: $(DEV)/installed
	$(DEV)/bin/python benchmarks/soak.py

$(DEV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/python -m pip install --quiet "pip>=25.1"
	$(DEV)/bin/python -m pip install --quiet -c constraints.txt --group dev -e ".[view,media,gpu,wandb,mlflow,hydra,lightning,transformers]"
	touch $@

$(DEMO)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/python -m pip install --quiet -c constraints.txt -e ".[view,media]"
	touch $@

# Pins whatever the development environment holds. Upgrade packages there first.
constraints:
	{ echo "# The development set. Written by make constraints."; \
	  $(DEV)/bin/python -m pip freeze --exclude-editable | sed 's/+cpu$$//'; } > constraints.txt
