PYTHON ?= python3
PIP = -m pip install --quiet --disable-pip-version-check
RUN = .venv/bin
DEV = .venv-dev/bin
WITH_UV = PATH="$(CURDIR)/$(DEV):$$PATH"
OLDEST_PYTHON = 3.11
NEWEST_PYTHON = 3.14
TEST_TOOLS = aiohttp fsspec hypothesis psutil pytest pytest-xdist tensorflow-cpu
LEROBOT = lerobot[dataset]==0.7.1
PROCESSES = 2
PYTEST = -m pytest -n $(PROCESSES) --dist loadfile --no-loadscope-reorder

.PHONY: help demo test test-quick test-torch test-all test-windows test-newest test-lowest test-dali test-lerobot wheels lint docs bench clean

help: ## List the targets
	@grep -E '^[a-z-]+:.*## ' Makefile | sed -E 's/:.*## /\t/'

demo: .venv/ready ## Draw a small dataset, then convert, inspect and verify it
	$(RUN)/python examples/draw_shapes.py demo/shapes
	$(RUN)/tfrec convert demo/shapes -o demo/records --split-ratio train=0.8,val=0.2 --overwrite
	$(RUN)/tfrec inspect demo/records --html demo/report.html
	$(RUN)/tfrec verify demo/records --deep

# One more than the cores, as these tests also wait for servers.
test test-all: PROCESSES = 3

test: .venv-dev/ready ## Run every kind of test, with TensorFlow as the referee
	$(DEV)/python $(PYTEST)

test-quick: .venv-dev/ready ## Run a few cases of each test that is not marked slow
	$(DEV)/python $(PYTEST) --quick

test-torch: .venv-dev/torch ## Run the tests that need PyTorch, which can take gigabytes to install
	$(DEV)/python $(PYTEST) -m torch

test-all: .venv-dev/torch ## Run both, with whole sweeps
	$(DEV)/python $(PYTEST) -m '' --all

test-windows: .venv-windows/ready ## Run the tests that need no TensorFlow under Wine
	.ci/wine-python $(PYTEST) --skip-missing $(TESTS)

test-newest: .venv-newest/ready ## Run the quick tests on the newest Python
	.venv-newest/bin/python $(PYTEST) --quick --skip-missing

test-lowest: .venv-lowest/ready ## Run the quick tests on the lowest versions that are declared
	.venv-lowest/bin/python $(PYTEST) --quick --skip-missing

wheels: .venv-dev/ready ## Check that each platform has wheels of the dependencies
	$(WITH_UV) .ci/check-wheels $(OLDEST_PYTHON) $(NEWEST_PYTHON)

test-dali: .venv-dali/ready ## Read shards with NVIDIA's DALI, which takes 1 GB to install
	.venv-dali/bin/python -m pytest tests/docs/dali_example.py

test-lerobot: .venv-lerobot/ready ## Exchange episodes with LeRobot, which takes gigabytes to install
	.venv-lerobot/bin/python -m pytest tests/docs/lerobot_example.py

lint: .venv-dev/ready ## Check style and types
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/mypy --platform win32 --cache-dir .mypy_cache/windows

docs: .venv/ready ## Regenerate the pages that come from the code
	$(RUN)/python docs/generate.py

bench: .venv-dev/ready .venv-bench/ready ## Time tfrec beside the alternatives; PHOTOS=DIR uses your photos
	$(DEV)/python -m benchmarks --rival-python .venv-bench/bin/python $(if $(PHOTOS),--photos "$(PHOTOS)") $(BENCH)

clean: ## Remove the environments and the demo
	rm -rf .venv .venv-* demo build *.egg-info

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(RUN)/python $(PIP) --editable .
	@touch $@

# uv takes a fraction of pip's time for these.
.venv-dev/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-dev
	$(DEV)/python $(PIP) --constraint constraints.txt uv
	$(DEV)/uv pip install --quiet --python $(DEV)/python --constraint constraints.txt --editable '.[dev]'
	@touch $@

# pip, so that PIP_FIND_LINKS or PIP_EXTRA_INDEX_URL can choose a build without CUDA.
.venv-dev/torch: .venv-dev/ready
	$(DEV)/python $(PIP) --constraint constraints.txt --no-compile torch transformers platformdirs
	@touch $@

.venv-windows/ready: .venv-dev/ready .ci/wine-python
	$(WITH_UV) .ci/wine-python --install
	@touch $@

# TensorFlow 2.22 fails to import beside NumPy 2.6.
.venv-newest/ready: .venv-dev/ready
	rm -rf .venv-newest
	micromamba create --yes --quiet --prefix ./.venv-newest --channel conda-forge python=$(NEWEST_PYTHON)
	$(DEV)/uv pip install --quiet --python .venv-newest/bin/python --editable '.[mat,coco,parquet,hdf5,tiff,heic,video]' \
		$(TEST_TOOLS) 'numpy<2.6'
	@touch $@

# The test tools come second, as new as the lowest versions allow.
.venv-lowest/ready: .venv-dev/ready
	$(DEV)/uv venv --quiet --clear --python $(DEV)/python .venv-lowest
	$(DEV)/uv pip compile --quiet --python $(DEV)/python --resolution lowest-direct --no-deps pyproject.toml \
		$(addprefix --extra ,mat coco parquet hdf5 tiff heic video) >.venv-lowest/lowest.txt
	$(DEV)/uv pip install --quiet --python .venv-lowest --requirement .venv-lowest/lowest.txt --editable . $(TEST_TOOLS)
	@touch $@

.venv-dali/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-dali
	.venv-dali/bin/python $(PIP) --constraint constraints.txt --editable . hypothesis pytest nvidia-dali-cuda120
	@touch $@

# LeRobot needs Python 3.12, and an older PyAV than constraints.txt has. pip, as for PyTorch.
.venv-lerobot/ready: pyproject.toml
	rm -rf .venv-lerobot
	micromamba create --yes --quiet --prefix ./.venv-lerobot --channel conda-forge python=3.12 pip
	.venv-lerobot/bin/python $(PIP) --no-compile --editable '.[parquet,hdf5,video]' hypothesis pytest '$(LEROBOT)'
	@touch $@

# The tfrecord package cannot share a process with TensorFlow.
.venv-bench/ready: constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(PIP) --constraint constraints.txt tfrecord pillow grain
	@touch $@
