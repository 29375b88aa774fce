# Each target makes its own virtual environment under .venvs/, and installs what it needs.
PYTHON ?= python3

SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python -type f -not -name '*.pyc')
PIP = -m pip --quiet --disable-pip-version-check
# Compiling every module of TensorFlow and PyTorch takes minutes, so Python does it on first use.
INSTALL = $(@D)/bin/python $(PIP) install --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench clean
.SECONDARY:
.DELETE_ON_ERROR:

demo: .venvs/demo/tfrio
	@.venvs/demo/bin/python examples/demo.py $(if $(FILE),"$(FILE)")

test: .venvs/test/tfrio
	.venvs/test/bin/python -m pytest -n 2 --dist loadfile $(ARGS)

# mypy needs the libraries that the integrations import, so this shares the tests' environment.
lint: .venvs/test/tfrio
	.venvs/test/bin/ruff check .
	.venvs/test/bin/ruff format --check .
	.venvs/test/bin/mypy
	@.venvs/test/bin/clang-format --dry-run --Werror $(shell find cpp tests -name '*.h' -o -name '*.cpp')

bench: .venvs/bench/tfrio
	.venvs/bench/bin/python bench/run.py $(ARGS)

clean:
	rm -rf .venvs build dist

.venvs/%/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)
	$(INSTALL) --upgrade pip

.venvs/demo/requirements: .venvs/demo/pyvenv.cfg
	@touch $@

.venvs/test/requirements: .venvs/test/pyvenv.cfg $(wildcard requirements/test*.txt) requirements/lint.txt
	$(INSTALL) $(addprefix -r ,$(filter %.txt,$^))
	@touch $@

.venvs/%/requirements: .venvs/%/pyvenv.cfg requirements/%.txt
	$(INSTALL) -r requirements/$*.txt
	@touch $@

# One wheel serves every environment. Its tools stay in place, so a rebuild compiles only what changed.
build/wheel/done: .venvs/build/requirements $(SOURCES)
	@rm -rf $(@D)
	@echo "Building tfrio. The first time takes a few minutes."
	.venvs/build/bin/python $(PIP) wheel --no-deps --no-build-isolation --wheel-dir $(@D) \
		--config-settings=build-dir=build/core .
	@touch $@

.venvs/%/tfrio: .venvs/%/requirements build/wheel/done
	$(INSTALL) --force-reinstall --no-deps build/wheel/*.whl
	$(INSTALL) build/wheel/*.whl
	@touch $@
