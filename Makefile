# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
NATIVE := CMakeLists.txt pyproject.toml $(wildcard native/*/*.*)

.PHONY: demo test quick lint stubs bench sanitize fuzz wheel dist-check dev clean

demo: .venv/built
	$(BIN)/python examples/demo.py

test: dev
	$(BIN)/pytest -n 2

quick: .venv/quick-tools .venv/built
	$(BIN)/pytest -n 2 @tests/quick.txt

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

stubs: dev
	$(BIN)/python native/python/write_stubs.py src/headrace/_native

bench: dev
	$(BIN)/python benchmarks/yardstick.py

# The native tests and a short, seeded fuzzing run, under ASan and UBSan. This and `fuzz` need clang.
sanitize: .venv/build-tools
	PATH="$(abspath $(BIN)):$$PATH" native/fuzz/run.sh short

SECONDS_EACH ?= 300
fuzz: .venv/build-tools
	PATH="$(abspath $(BIN)):$$PATH" native/fuzz/run.sh long $(SECONDS_EACH)

# An sdist, and from it a manylinux wheel for PYTHON. Both go to dist/.
wheel: .venv/build-tools
	rm -rf dist build/wheel
	$(BIN)/uv build --quiet --python $(PYTHON) --out-dir build/wheel
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist

dist-check: wheel
	PATH="$(abspath $(BIN)):$$PATH" tests/dist_check.sh $(PYTHON) dist/*.whl

dev: .venv/tools .venv/built

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/quick-tools .venv/build-tools: .venv/%-tools: requirements/%.txt | $(BIN)/python
	$(BIN)/pip install --quiet -r $<
	touch $@

.venv/tools: $(wildcard requirements/*.txt) | $(BIN)/python
	$(BIN)/pip install --quiet -r requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps torchrec==1.8.0  # it asks for the CUDA build of fbgemm
	touch .venv/quick-tools .venv/build-tools $@

# WERROR=ON makes compiler warnings errors.
WERROR ?= OFF
.venv/built: $(NATIVE) | $(BIN)/python
	@echo "Installing Headrace into .venv and compiling its C++ kernels. This takes a few minutes, and prints nothing."
	$(BIN)/pip install --quiet --editable . --config-settings=cmake.define.HEADRACE_WERROR=$(WERROR)
	touch $@

clean:
	rm -rf .venv build dist
