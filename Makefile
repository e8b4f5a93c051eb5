PYTHON ?= python3
DEV := .venv
DEMO := .venv-demo
BUNDLE := src/steplog/ui/static/app.js
MODULES := web/node_modules/.package-lock.json

.PHONY: test lint format web browser demo bench soak constraints

test: lint web browser
	$(DEV)/bin/pytest -n 2

lint: $(DEV)/installed $(MODULES)
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports
	cd web && npm run --silent check

format: $(DEV)/installed $(MODULES)
	$(DEV)/bin/ruff format
	$(DEV)/bin/ruff check --fix
	cd web && npm run --silent format

web: $(BUNDLE)

# Folders count too, since removing a file changes only its folder.
$(BUNDLE): $(MODULES) web/build.mjs web/tsconfig.json $(shell find web/src)
	cd web && npm run --silent build

$(MODULES): web/package.json web/package-lock.json
	@command -v npm >/dev/null || { echo "Working on steplog needs Node 18 or newer, with npm."; exit 1; }
	cd web && npm ci --ignore-scripts --no-audit --no-fund

# The tests say so if this gets none, and fail under CI.
browser: $(DEV)/installed
	-@$(DEV)/bin/python tests/ui/chromium.py

demo: $(DEMO)/installed
	$(DEMO)/bin/python examples/char_lm.py

bench: $(DEV)/installed web browser
	$(DEV)/bin/python benchmarks/write_speed.py
	$(DEV)/bin/python benchmarks/sink_speed.py
	$(DEV)/bin/python benchmarks/gpu_step.py
	$(DEV)/bin/python benchmarks/under_faults.py
	$(DEV)/bin/python benchmarks/ui_speed.py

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
