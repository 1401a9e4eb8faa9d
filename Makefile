# Every target sets up the environment that it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
DIR ?= $(firstword $(wildcard results/runs/reuters) results/runs/digits)

ifneq ($(wildcard ../shared/data),)
export BAKEOFF_DATA ?= $(abspath ../shared/data)
endif

.PHONY: help bench dashboard test test-slow test-long check classics chaos portfolios suite peers lint wheel-check reference baselines pins

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | awk -F ':.*## ' '{printf "make %-12s %s\n", $$1, $$2}'

$(VENV)/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "bakeoff needs Python 3.11 or newer: set PYTHON")'
	test -x $(BIN)/uv || { $(PYTHON) -m venv $(VENV) && $(BIN)/python -m pip install --quiet uv; }
	$(INSTALL) --constraint constraints.txt --editable '.[cluster,postgres]' --group dev
	@touch $@

bench: $(VENV)/ready ## Compare the three models on digits, then on Reuters, and ablate its MLP
	@$(BIN)/bakeoff run digits --fresh --out results/runs/digits
	@echo
	@$(BIN)/bakeoff run reuters --fresh --out results/runs/reuters --if-available
	@if [ -f results/runs/reuters/run.json ]; then echo; $(BIN)/bakeoff ablate results/runs/reuters --budget 50; fi

dashboard: $(VENV)/ready ## Open the Optuna dashboard for DIR (default: the run of make bench)
	@$(BIN)/bakeoff dashboard $(DIR)

test: $(VENV)/ready ## Run the tests
	$(BIN)/pytest -n 2 --dist loadfile -m 'not (slow or long or scores or classics or chaos)'

test-slow: $(VENV)/ready ## Test the classics, the manual's examples, clusters, budgets and failures
	$(BIN)/pytest -n 2 -m '(slow or classics) and not (scores or long)'

test-long: $(VENV)/ready ## Test 200 random Keras models, and every kind of damage to a run folder
	$(BIN)/pytest -n 2 -m long

check: $(VENV)/ready ## Gate all scores against results/baselines.csv, and prove the gate
	$(BIN)/pytest tests/test_scores.py tests/test_classics.py::test_reuters_classic

classics: $(VENV)/ready ## Run the classic experiments; write results/classics.csv and their figures
	$(BIN)/python bench/classics.py $(STUDIES)

chaos: $(VENV)/ready ## Kill runs 30 times, and watch the memory over 1,000 trials
	$(BIN)/pytest -m chaos

AUTOGLUON_PYTHON ?= $(abspath $(VENV)-autogluon/bin/python)
export AUTOGLUON_PYTHON

$(AUTOGLUON_PYTHON): | $(VENV)/ready
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-autogluon
	$(BIN)/uv pip install --quiet --compile-bytecode --python $@ --group autogluon || { rm $@; false; }

portfolios: $(VENV)/ready ## Record the candidate configurations, and choose the portfolios anew
	$(BIN)/python bench/record_configurations.py
	$(BIN)/python bench/portfolios.py

suite: $(VENV)/ready ## Rank the six families on 24 public tables; write results/suite
	$(BIN)/python bench/suite.py

peers: $(VENV)/ready ## Measure against other tools; PARTS names some (see docs/performance.md)
	$(if $(if $(PARTS),$(findstring automl,$(PARTS)),all),$(MAKE) $(AUTOGLUON_PYTHON))
	PYTHONPATH=bench $(BIN)/python -m peers $(PARTS)

lint: $(VENV)/ready ## Run ruff, mypy and the check of import directions
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel-check: $(VENV)/ready ## Install a wheel with the newest allowed libraries, and use it elsewhere
	UV=$(abspath $(BIN)/uv) PYTHON=$(PYTHON) bash .ci/wheel-check

reference: bench ## Copy the reports of make bench to results/
	for study in digits reuters; do mkdir -p results/$$study && \
	  cp $(addprefix results/runs/$$study/,summary.csv trials.csv comparisons.csv) results/$$study; done
	cp $(addprefix results/runs/reuters/,ablation.csv figures/scores.png figures/ablation-mlp.png) results/reuters

baselines: $(VENV)/ready ## Record results/baselines.csv anew, after a deliberate change
	$(BIN)/python bench/score_runs.py $(STUDIES)

pins: $(VENV)/ready ## Pin the newest allowed versions in constraints.txt
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --upgrade \
	  --python-version 3.11 --no-header --no-annotate --quiet --output-file constraints.txt
