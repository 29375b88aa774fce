# Each target makes its own virtual environment under .venvs/, and installs what it needs.
PYTHON ?= python3

SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python -type f -not -name '*.pyc')
PIP = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check
# One build folder for all environments, so the core is compiled once.
BUILD := --config-settings=build-dir=build/wheel

.PHONY: demo test lint bench clean
.SECONDARY:

demo: .venvs/demo/tfrio
	@.venvs/demo/bin/python examples/demo.py $(if $(FILE),"$(FILE)")

test: .venvs/test/tfrio
	.venvs/test/bin/python -m pytest -n 2 --dist loadfile $(ARGS)

# mypy needs the libraries that the integrations import, so this shares the tests' environment.
lint: .venvs/test/tfrio
	.venvs/test/bin/ruff check .
	.venvs/test/bin/ruff format --check .
	.venvs/test/bin/mypy
	.venvs/test/bin/clang-format --dry-run --Werror $(shell find cpp tests -name '*.h' -o -name '*.cpp')

bench: .venvs/bench/tfrio
	.venvs/bench/bin/python bench/run.py $(ARGS)

clean:
	rm -rf .venvs build dist

.venvs/%/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)
	$(PIP) --upgrade pip

.venvs/demo/requirements: .venvs/demo/pyvenv.cfg
	@touch $@

.venvs/test/requirements: .venvs/test/pyvenv.cfg $(wildcard requirements/test*.txt) requirements/lint.txt
	$(PIP) $(addprefix -r ,$(filter %.txt,$^))
	@touch $@

.venvs/bench/requirements: .venvs/bench/pyvenv.cfg requirements/bench.txt
	$(PIP) -r requirements/bench.txt
	@touch $@

.venvs/%/tfrio: .venvs/%/requirements $(SOURCES)
	$(PIP) $(BUILD) .
	@touch $@
