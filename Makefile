GO ?= go
GOLANGCI_LINT ?= $(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2

.DEFAULT_GOAL := help
.PHONY: help build demo test test-unit test-e2e bench verify clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the binaries into bin/. The first build takes some minutes.
	$(GO) build -o bin/ ./cmd/...

demo: build ## Watch a gang wait and start in a local cluster. DEMO_EXIT=1 ends it after the story.
	bin/muster-sandbox demo

test: test-unit test-e2e ## Run every test

test-unit: ## Run the tests that need no control plane
	$(GO) test ./pkg/...

# Go's test cache cannot see that a binary has changed, hence -count.
test-e2e: build ## Run the binaries on a real API server. MUSTER_APISERVER names another kube-apiserver.
	$(GO) test -count=1 -timeout=20m ./test/...

bench: ## Time the engine alone
	$(GO) test -run='^$$' -bench=. ./pkg/internal/engine

verify: ## Check go.mod, types, formatting and lint
	$(GO) mod tidy -diff
	$(GO) list -m all > /dev/null
	@! grep -n '^replace' go.mod || { echo 'A replace directive breaks go install.'; exit 1; }
	$(GO) vet ./...
	$(GOLANGCI_LINT) run

clean: ## Remove the binaries
	rm -rf bin
