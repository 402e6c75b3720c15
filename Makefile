# 'install' and 'dist' need Go and a C compiler. The rest also need Linux, and micromamba, mamba or conda.
# docs/install.md and CONTRIBUTING.md have the details.

# Where 'make install' puts Braid, and a folder to stage that in.
PREFIX ?= /usr/local
DESTDIR ?=
# Where 'make dist' puts the archive, and what compresses it.
DIST = dist
COMPRESS = gzip
# The folder of programs that those two package.
BIN = bin
# The git revision, or the folder of programs, that 'make test-upgrade' starts from.
FROM ?=
# The stack's folder, and a number to add to each of its ports.
STACK ?= $(or $(BRAID_STACK),.stack)
PORT_OFFSET ?=
# 'make demo KEEP=1' keeps new orders coming until it is interrupted.
KEEP ?=
# Further arguments for 'go test', and a pattern that picks benchmarks.
ARGS ?=
BENCH ?=
# The file that the long benchmarks add their results to.
RESULTS ?= bin/bench.jsonl
# A pattern that picks fuzz targets, and how long each runs.
FUZZ ?= .
FUZZTIME ?= 10s
# 'make chaos' injects this many faults, which the seed decides.
SEED ?= 1
FAULTS ?= 300
# The folder of ksqlDB's query tests that 'make ksql-cases' runs.
CASES ?= ../shared/data/ksql-cases
# 'make test-compose IMAGES=real' uses your Docker engine and the makers' images.
IMAGES ?= stand-ins
# The browser of 'make test-console'.
CHROMIUM ?= chromium

# gRPC's unused debug pages bring in templates, for which the linker would keep every method: a sixth of each program.
own_flags := $(shell go env GOFLAGS 2>/dev/null)
export GOFLAGS := $(strip $(own_flags) $(if $(findstring -tags,$(own_flags)),,-tags=grpcnotrace))
go_build = go build -ldflags=-w
programs = ./cmd/... ./services/...
with_servers = bin/stack run
stack = bin/stack -dir "$(STACK)" $(if $(PORT_OFFSET),-offset "$(PORT_OFFSET)")
install_tools = test/stack/tools/install.sh
with_tools = tools=$$($(install_tools)) && PATH="$$tools/bin:$$PATH"
packages = ./... ./test/...
bench = programs=$$(test/bench/install.sh) && $(with_servers) env BRAID_BIN="$$programs" go test -vet=off ./test/bench -run '^$$' -benchtime 1x -timeout 0 -bench
recorded = -results "$(abspath $(RESULTS))"

.PHONY: install uninstall dist programs test-upgrade
.PHONY: help prerequisites build ready demo up down clean test test-console test-compose test-parity bench bench-peers bench-wide bench-connectors bench-report fuzz ksql-cases chaos chaos-memory lint generate

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 18

install: programs ## Install Braid: PREFIX=DIR
	@deploy/package.sh install

uninstall: ## Remove it, and keep its data: PREFIX=DIR
	@deploy/package.sh uninstall

dist: programs ## Write an archive and its checksum to dist/
	@deploy/package.sh dist

$(foreach name,PREFIX DESTDIR DIST COMPRESS BIN,$(eval install uninstall dist: export $(name) := $$($(name))))

demo: ready ## Start the stack and run the orders example
	@$(stack) up
	@bin/demo -dir "$(STACK)" $(if $(filter-out 0,$(KEEP)),-keep)

up: ready ## Start the servers and services, and write .stack/env
	@$(stack) up

down: bin/stack ## Stop them, and keep their data
	@$(stack) down

clean: bin/stack ## Stop them, and remove their data and the built programs
	@$(stack) destroy
	rm -rf bin

# Brokers that live for minutes spend more on optimising themselves than it saves. 'make lint' runs go vet.
test: ready ## Run every test, beside servers of its own
	@$(install_tools) --operations >/dev/null
	JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 $(with_servers) go test -vet=off -count=1 -timeout 18m $(ARGS) $(packages)

test-console: ## Try the console in Chromium
	@command -v "$(CHROMIUM)" >/dev/null || { echo "There is no $(CHROMIUM). Install it (apt-get install chromium), or name it: make test-console CHROMIUM=PROGRAM" >&2; exit 1; }
	@$(MAKE) --no-print-directory ready
	JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 $(with_servers) go test -vet=off -count=1 ./test/console -chromium "$(CHROMIUM)" $(ARGS)

test-compose: ready ## Try docker-compose.yml and the images
	test/compose/run.sh $(IMAGES)

test-upgrade: ready ## Replace an older build's services under load: FROM=REVISION or DIR
	old=$$(test/install/older.sh "$(FROM)" $(go_build)) && $(with_servers) go test -v -vet=off -count=1 -run Upgrade ./test/install -from "$$old" $(ARGS)

test-parity: ready ## Compare Braid's topics with Debezium's, and have Java read them
	$(with_servers) go test -vet=off -count=1 ./test/parity -java $(ARGS)

bench: ready ## Measure Braid alone, beside servers of its own (two minutes)
	$(bench) '$(or $(BENCH),Table)' $(ARGS)

bench-peers: ready ## Measure it beside the Java stack, three times over (about an hour)
	$(bench) '$(or $(BENCH),Table)' $(recorded) -peers -rounds 3 -orders 1000000 -latency 10s -rest 45s $(ARGS)

bench-wide: ready ## Measure other kinds of input at two sizes
	$(bench) '$(or $(BENCH),Wide)' $(recorded) -rest 12s $(ARGS)

bench-connectors: ready ## Measure the other sources and sinks beside their peers (about 5 minutes)
	$(bench) '$(or $(BENCH),Connectors)' $(recorded) -peers $(ARGS)

bench-report: ## Write the results of those three into docs/benchmarks.md
	go run ./test/bench/report -page docs/benchmarks.md "$(RESULTS)"

chaos: ready ## Run the fault campaign (about 15 minutes)
	$(with_servers) go test -v -count=1 -timeout 0 -run Campaign ./test/chaos -seed $(SEED) -faults $(FAULTS) -takeover 15s $(ARGS)

chaos-memory: ready ## Watch memory through a huge transaction and a ten-minute outage
	$(with_servers) go test -v -count=1 -timeout 0 -parallel 3 -run Memory ./test/chaos -rows 1000000 -outage 10m $(ARGS)

fuzz: prerequisites ## Fuzz each parser and decoder
	test/fuzz.sh '$(FUZZTIME)' '$(FUZZ)'

ksql-cases: prerequisites ## Run a folder of ksqlDB's query tests: CASES=DIR
	@go run ./test/ksqlcases "$(CASES)"

# The linter's cache names files by their full path, so one shared with another checkout reports that one's files.
lint: prerequisites ## Check the Go and protobuf files
	$(with_tools) buf lint
	go vet $(packages)
	$(with_tools) GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" golangci-lint run $(packages)

generate: prerequisites ## Regenerate the gRPC code from proto/
	$(with_tools) buf generate

build: prerequisites ## Build every program into bin/
	@echo "Building into bin/ (a few minutes the first time)"
	@$(go_build) -o bin/ $(programs) ./test/cmd/stack ./test/cmd/demo ./test/cmd/trace-relay ./test/cmd/mssql-sim ./test/cmd/starrocks-sim

programs:
	@test/stack/tools/prerequisites.sh --build
	@echo "Building into bin/ (a few minutes the first time)"
	@$(go_build) -o bin/ $(programs)

# The download and the build overlap, since one waits for the network and the other for the processor.
ready: prerequisites
	@$(install_tools) >/dev/null & install=$$!; $(MAKE) --no-print-directory build; built=$$?; wait $$install && exit $$built

bin/stack: | prerequisites
	@$(go_build) -o bin/ ./test/cmd/stack

prerequisites:
	@test/stack/tools/prerequisites.sh
