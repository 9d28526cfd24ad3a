FUZZTIME ?= 5s

.PHONY: help build pacer demo test test-pacer test-vm lint lint-scripts generate fuzz chaos bench bench-pacer postgres

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/qpacer
	go build -o bin/qpacer ./cmd/qpacer

pacer: ## Build bin/libqpacer.so, which qpacer run loads, installing the verbs headers if needed
	@scripts/ensure-c-tools
	@$(MAKE) -s -C libqpacer library
	install -m 644 bin/pacer/plain/libqpacer.so bin/

# With exec, no shell stands between Ctrl-C and the demo's shutdown.
demo: postgres build ## Run PostgreSQL, the server and a simulated fleet (ARGS passes flags)
	@exec bin/qpacer demo $(ARGS)

# These have no goroutine or lock, and the race detector makes their property tests ten times slower.
SEQUENTIAL = qpacer/agent/core qpacer/internal/budget qpacer/internal/rules

test: postgres ## Run the Go tests, with the race detector
	@if command -v $(firstword $(shell go env CC)) >/dev/null; then \
		go test $(SEQUENTIAL) && CGO_ENABLED=1 go test -race $(filter-out $(SEQUENTIAL),$(shell go list ./...)); \
	else \
		echo 'The race detector needs a C compiler and there is none: testing without it.'; go test ./...; \
	fi

test-pacer: ## Test libqpacer.so on the real mlx5, efa and bnxt_re providers, also under the sanitizers
	@scripts/ensure-c-tools perftest
	@libraries=$$(scripts/ensure-test-libraries) && $(MAKE) -s -C libqpacer test LIBRARIES="$$libraries"

test-vm: postgres ## Test on a real kernel with soft-RoCE, under qemu, on Debian 12 (ARGS passes flags)
	go test -count=1 -timeout 15m -v ./e2e/vm -vm $(ARGS)

lint: ## Run golangci-lint, clang-format and clang-tidy, installing them if needed
	scripts/golangci-lint run ./...
	@scripts/ensure-c-tools clang-format clang-tidy libopenmpi-dev
	$(MAKE) -s -C libqpacer lint

lint-scripts: ## Check the shell scripts with shfmt and shellcheck, and the dashboard's JavaScript and CSS with biome
	shfmt -d .
	shellcheck $$(shfmt -f .)
	biome check --error-on-warnings

generate: ## Regenerate the API specifications
	go generate ./...

fuzz: ## Run every fuzz target for FUZZTIME (5s)
	@scripts/fuzz $(FUZZTIME)

chaos: postgres ## Run real processes under faults and check the history (ARGS passes flags)
	go run ./e2e/chaos $(ARGS)

bench: postgres build ## Measure a large fleet (ARGS passes flags)
	go run ./e2e/bench $(ARGS)

bench-pacer: ## Measure libqpacer.so on the real libmlx5 and on a null provider (ARGS names one part)
	@scripts/ensure-c-tools
	@$(MAKE) -s -C libqpacer bench

postgres:
	@scripts/ensure-postgres
