PYTHON ?= python3
EXP ?= gxl_text
BIN := .venv/bin

.PHONY: help install train sweep tensorboard test lint bench

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

install: .venv/.installed ## Create .venv with the tested versions

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,bench]'
	@touch $@

# $(value ...) hands ARGS to the shell as typed, so a $ in a file's name survives.
unexport ARGS
MAKEOVERRIDES =

train: install ## Train EXP, as in: make train EXP=gxl_text ARGS="data.path=book.txt"
	@$(BIN)/lm-zoo train experiment=$(EXP) $(value ARGS)

sweep: install ## Sweep EXP, as in: make sweep EXP=gxl_text ARGS="seed=1,2,3"
	@$(BIN)/lm-zoo train -m experiment=$(EXP) $(value ARGS)

tensorboard: install ## Open every run under outputs/
	$(BIN)/tensorboard --logdir outputs $(value ARGS)

test: install ## Run the tests
	$(BIN)/pytest $(value ARGS)

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install ## Time lm_zoo against its peers on this machine
	$(BIN)/python -m benchmarks $(value ARGS)
