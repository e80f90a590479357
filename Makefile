PYTHON ?= python3
TORCH ?= torch==2.13.0
JETPACK ?= 6 7
CMAPSS_DIR ?= data/cmapss

export CMAPSS_DIR
export PATH := $(PATH):$(CURDIR)/.cache/tools/bin
export NODE_PATH := $(CURDIR)/.cache/tools/node_modules

.PHONY: demo test test-brokers test-aarch64 test-gpu lint kit bundle

demo: .venv-demo/ready
	@.venv-demo/bin/ruld demo $(ARGS)

test: .venv/ready
	@.ci/servers
	@.ci/nvidia .venv/bin/python
	.venv/bin/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

test-brokers: .venv/ready
	@.ci/brokers
	.venv/bin/python -m pytest tests/brokers $(ARGS)

test-aarch64: .venv/ready
	@.ci/servers
	deploy/kit/emulate.sh $(JETPACK)

test-gpu:
	deploy/test-gpu.sh

# The seed is fixed, since mypy can choose among overloads by the order of a set.
lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	PYTHONHASHSEED=0 .venv/bin/mypy
	.venv/bin/lint-imports

kit:
	$(PYTHON) deploy/kit/build.py --jetpack $(JETPACK) $(if $(MODEL),--model "$(MODEL)")

bundle: .venv/ready
	test -f "$(CMAPSS_DIR)/train_FD001.txt" || .venv/bin/ruld fetch-cmapss "$(CMAPSS_DIR)"
	OMP_NUM_THREADS=1 .venv/bin/ruld train "$(CMAPSS_DIR)"/train_FD00?.txt \
		--config configs/train-cmapss.toml --out edge/ruld/models/cmapss
	rm edge/ruld/models/cmapss/kind.json  # it serves any turbofan, not only the engines that trained it

.venv-demo/ready: pyproject.toml
	@echo "Installing ruld into $(@D)" >&2
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[demo]'
	@touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile '$(TORCH)' --editable '.[demo,train,test,dev]'
	@touch $@
