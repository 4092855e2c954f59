PYTHON ?= python3
BIN := .venv/bin
STUBS ?= client
PROTOC := $(BIN)/python -m grpc_tools.protoc -Iproto
check-platform = $(BIN)/mypy --config-file .ci/portable.ini --platform $1 --cache-dir .mypy_cache/$1
# Where .ci/install puts the tools that some tests need.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: install demo race test pytest lint docs stubs check-stubs

install: .venv/.agents

demo: .venv/.agents
	$(BIN)/davf-agent demo $(ARGS)

race: .venv/.minigrid
	$(BIN)/davf-agent experiment minigrid-race --out "$$(mktemp -d)" $(ARGS)

test: lint pytest

# By default the files with the fewest tests, which are the slowest, would be left to the end.
pytest: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.dev check-stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(call check-platform,darwin) -p davf -p davf_server -p davf_agents
	$(call check-platform,win32) -p davf
	$(BIN)/lint-imports

docs: .venv/.agents
	$(BIN)/python -m docs.options_page > docs/options.md
	$(BIN)/python -m docs.curves

stubs: .venv/.dev
	$(PROTOC) --plugin=$(BIN)/protoc-gen-mypy --python_out=$(STUBS) --mypy_out=quiet:$(STUBS) \
		proto/davf/v1/*.proto
	$(PROTOC) --plugin=$(BIN)/protoc-gen-mypy_grpc --grpc_python_out=$(STUBS) \
		--mypy_grpc_out=quiet:$(STUBS) proto/davf/v1/service.proto

check-stubs: .venv/.dev
	rm -rf build/stubs && mkdir -p build/stubs
	$(MAKE) --silent stubs STUBS=build/stubs
	diff --recursive --exclude=__init__.py --exclude=__pycache__ build/stubs/davf/v1 client/davf/v1

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Each stamp stands for one extra, and each of those includes the agents.
.venv/.agents .venv/.dev .venv/.minigrid: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	$(BIN)/python -m davf_server.kernels
	touch $@ .venv/.agents
