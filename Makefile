PYTHON ?= python3
PIP = -m pip install --quiet --disable-pip-version-check
RUN = .venv/bin
DEV = .venv-dev/bin

.PHONY: help demo test test-quick test-dali lint docs bench clean

help: ## List the targets
	@grep -E '^[a-z-]+:.*## ' Makefile | sed -E 's/:.*## /\t/'

demo: .venv/ready ## Draw a small dataset, then convert, inspect and verify it
	$(RUN)/python examples/draw_shapes.py demo/shapes
	$(RUN)/tfrec convert demo/shapes -o demo/records --split-ratio train=0.8,val=0.2 --overwrite
	$(RUN)/tfrec inspect demo/records --html demo/report.html
	$(RUN)/tfrec verify demo/records --deep

test: .venv-dev/ready ## Run all tests, with TensorFlow as the referee
	$(DEV)/python -m pytest -n 2 --dist loadfile

test-quick: .venv-dev/ready ## Run the tests that are not marked slow, in about a minute
	$(DEV)/python -m pytest -n 2 --dist loadfile --quick

test-dali: .venv-dali/ready ## Read shards with NVIDIA's DALI, which takes 1 GB to install
	.venv-dali/bin/python -m pytest tests/docs/dali_example.py

lint: .venv-dev/ready ## Check style and types
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy

docs: .venv/ready ## Regenerate the pages that come from the code
	$(RUN)/python docs/generate.py

bench: .venv-dev/ready .venv-bench/ready ## Time tfrec beside the alternatives; PHOTOS=DIR uses your photos
	$(DEV)/python -m benchmarks --rival-python .venv-bench/bin/python $(if $(PHOTOS),--photos "$(PHOTOS)") $(BENCH)

clean: ## Remove the environments and the demo
	rm -rf .venv .venv-dev .venv-bench .venv-dali demo build *.egg-info

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(RUN)/python $(PIP) --editable .
	@touch $@

.venv-dev/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-dev
	$(DEV)/python $(PIP) --constraint constraints.txt --editable '.[dev]'
	@touch $@

.venv-dali/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-dali
	.venv-dali/bin/python $(PIP) --constraint constraints.txt --editable . hypothesis pytest nvidia-dali-cuda120
	@touch $@

# The tfrecord package cannot share a process with TensorFlow.
.venv-bench/ready: constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(PIP) --constraint constraints.txt tfrecord pillow grain
	@touch $@
