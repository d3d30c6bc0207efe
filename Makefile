PYTHON ?= $(firstword $(shell command -v python3.11) python3)
BIN := .venv/bin
PIP ?= $(BIN)/pip

.PHONY: indoor demo test lint docs bench wheel-check lock

demo: .venv/installed
	$(BIN)/pvcap demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# The included model, made again: make indoor FURNITURE=/usr/share/sweethome3d/furniture
# After an interruption, the same command goes on.
INDOOR := pvcap-work/indoor
indoor: .venv/installed
	test -e $(INDOOR)/rooms.done || $(BIN)/pvcap synth $(INDOOR)/rooms.zarr \
		--scenes 6000 --seed 1 --furniture "$(FURNITURE)"
	touch $(INDOOR)/rooms.done
	$(BIN)/pvcap train --preset indoor --db $(INDOOR)/rooms.zarr -o $(INDOOR)/run --resume
	$(BIN)/pvcap train --preset indoor-heads --init $(INDOOR)/run --db $(INDOOR)/rooms.zarr \
		-o $(INDOOR)/heads --resume
	$(BIN)/pvcap train --preset indoor-joint --init $(INDOOR)/heads --db $(INDOOR)/rooms.zarr \
		-o $(INDOOR)/joint --resume
	$(BIN)/python -c "from pvcap.model import load_checkpoint, save_checkpoint; \
		save_checkpoint(load_checkpoint('$(INDOOR)/joint'), '$(INDOOR)/indoor.safetensors', half=True)"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed
	$(BIN)/mkdocs build --strict

# make bench ARGS="scannet/ --only mixing"
bench: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[bench]"
	$(BIN)/python -m benchmarks $(ARGS)

wheel-check: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" bash .ci/wheel-check

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	VIRTUAL_ENV=.venv $(PIP) install --constraint requirements.lock --editable ".[dev]"
	touch $@

# Lock the newest versions that go with one torch. Its CUDA packages follow from its own pins.
lock:
	scratch=$$(mktemp -d) && $(PYTHON) -m venv $$scratch \
	&& $$scratch/bin/pip install --quiet torch==2.13.0 triton==3.7.1 ".[dev]" \
	&& $$scratch/bin/pip freeze --exclude pvcap | grep -Ev '^(nvidia|cuda)[-_]' | sed 's/+.*//' > requirements.lock \
	&& rm -r $$scratch build
