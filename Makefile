GO ?= go
GOLANGCI_LINT ?= $(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
BENCH ?= .
SEED ?= 42
FAULTS ?= 1000
STORY ?= .
NEIGHBOUR ?= .
SUDO ?=
PLATFORMS ?=
# With -short, a property test tries a fifth of its cases, with half as many steps. SHORT= runs them all.
SHORT ?= -short
# The vet that go test runs would analyse all of Kubernetes a second time, and verify has the full one.
TEST = $(GO) test -vet=off -timeout=45m
SOAK = $(TEST) -count=1 -timeout=0 -v ./test/soak -run=TestSoak -seed=$(SEED) -faults=$(FAULTS)

.DEFAULT_GOAL := help
.PHONY: help build dist images generate manifests controllers demo test test-unit test-smoke test-properties race-scheduler test-race test-e2e test-version test-dist test-cluster test-neighbours test-bounds bounds bench soak soak-race verify clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the binaries into bin/. The first build takes about 33 CPU minutes.
	$(GO) build -o bin/ ./cmd/...

dist: ## Write archives, the chart and checksums to dist/, for this machine or for PLATFORMS="linux/amd64 linux/arm64". It needs helm.
	GO='$(GO)' hack/dist.sh $(PLATFORMS)

images: ## Push both images, for amd64 and arm64, under REGISTRY. TAG is the chart's appVersion by default.
	$(GO) -C hack/images run . --repository='$(REGISTRY)' --tag='$(TAG)'

generate: manifests ## Rewrite every generated file: manifests, and the references of commands, metrics and reasons
	$(TEST) ./pkg/cli -run=TestReference -update
	$(TEST) ./deploy/monitoring ./pkg/scheduler/internal/observer ./pkg/internal/core/explain -update
	$(GO) -C examples/plugin mod tidy

manifests: ## Rewrite the deep copies, the CRDs, the client, and the files of deploy/ that are made from the chart. It needs helm and kubectl.
	GO='$(GO)' hack/generate.sh
	hack/manifests.sh

controllers: bin/controllers/lws-webhooks.yaml ## Build the JobSet, LeaderWorkerSet and KubeRay controllers and NVIDIA's device plugin, for the tests

# The shell expands this to the folder of one of their modules.
source = "$$($(GO) -C test/controllers list -m -f '{{.Dir}}' $(1))"

bin/controllers/lws-webhooks.yaml: test/controllers/go.mod
	mkdir -p $(@D)/crds
	$(GO) -C test/controllers build -o ../../$(@D)/ tool
	install -m 644 $(call source,sigs.k8s.io/jobset)/config/components/crd/bases/*_jobsets.yaml $(@D)/crds
	install -m 644 $(call source,sigs.k8s.io/lws)/config/crd/bases/*_leaderworkersets.yaml $(@D)/crds
	cd $(call source,github.com/ray-project/kuberay/ray-operator)/config/crd/bases && install -m 644 *_rayclusters.yaml *_rayjobs.yaml "$(abspath $(@D))/crds"
	install -m 644 $(call source,sigs.k8s.io/jobset)/config/components/webhook/manifests.yaml $(@D)/jobset-webhooks.yaml
	install -m 644 $(call source,sigs.k8s.io/lws)/config/webhook/manifests.yaml $@

demo: build ## Watch a gang wait and start in a local cluster. DEMO_EXIT=1 ends it after the story.
	bin/muster-sandbox demo

test: test-unit test-smoke ## Run the quick tests. The other test-* targets have the slow ones, and .ci/run calls all but test-neighbours.

test-unit: ## Run the tests that need no control plane
	$(TEST) $(SHORT) ./pkg/... ./deploy/...
	$(GO) -C hack/images test -vet=off ./...

test-smoke: build ## Schedule some gangs on a real API server
	$(TEST) -count=1 ./test -run='^TestGangs$$'

test-properties: ## Run test-unit with every case of the property tests
	$(MAKE) test-unit SHORT=

# The race detector needs its own copy of every dependency. Unoptimized, that compiles faster and detects the same races.
RACE = -race -gcflags='all=-N -l -dwarf=false'
# These are the packages that have tests, and goroutines or locks, but for two that would bring in the whole API server.
TESTED = $(sort $(dir $(shell find ./pkg -name '*_test.go')))
CONCURRENT = $(sort $(dir $(shell grep -rlE --include='*.go' '^[[:space:]]*go |\.Go\b|"sync' ./pkg)))
RACED = $(filter-out %/controlplane/ %/replay/,$(filter $(TESTED),$(CONCURRENT)))

race-scheduler:
	$(GO) build $(RACE) -o bin/test-race/ ./cmd/muster-scheduler

# Most of the scheduler's goroutines run only against an API server, hence the demo, which fails if the scheduler exits.
test-race: build race-scheduler ## Run the race detector on the packages that have goroutines, and on the scheduler through the demo
	$(TEST) $(RACE) -short $(RACED)
	rm -rf bin/test-race/logs
	GORACE=halt_on_error=1 bin/muster-sandbox demo --exit --scheduler=bin/test-race/muster-scheduler --log-dir=bin/test-race/logs > /dev/null || \
		{ grep -h -A 200 'DATA RACE' bin/test-race/logs/*; exit 1; }

# Go's test cache cannot see that a binary has changed, hence -count.
test-e2e: build controllers ## Run the binaries on a real API server. MUSTER_APISERVER names another kube-apiserver.
	$(TEST) -count=1 ./test/...

# These rest on what differs between versions of Kubernetes: the APIs that are served, validation and admission, and the
# behaviour of the Job controller and of upstream's plugins. The other end-to-end tests are about Muster's own logic.
VERSION_TESTS = API Agent BesideTheDefaultScheduler Devices Drain Faults Gangs Install JobUnderNotice JobWithAFailurePolicy \
	LeaderElectionBesideTheDefaultScheduler Manifests NobodyIsEvictedForAGangWhoseBindsAreRefused OtherSchedulers Plan Queues \
	TenantsCannotPassMusterBy TheHeldTaintsRights TheUserIsTheSubmitter UpgradeWithEvictionsUnderWay UpstreamFilters Views WhatCountsAsFinished

test-version: build ## Run the end-to-end tests that depend on the version of Kubernetes, on the kube-apiserver that MUSTER_APISERVER names
	@for name in $(VERSION_TESTS) Workloads; do grep -q "^func Test$$name(" test/*.go || { echo "VERSION_TESTS: there is no Test$$name." >&2; exit 1; }; done
	$(TEST) -count=1 ./test -run="$$(printf '^Test%s$$|' $(VERSION_TESTS))^TestWorkloads$$/^kubernetes$$"

test-dist: dist ## Check what make dist wrote, and run the demo from the unpacked archive
	MUSTER_DIST='$(abspath dist)' $(TEST) -count=1 ./test -run='^TestDemo$$'

# Built for this machine alone, the images share all but the link with make build.
test-cluster: controllers ## Install the chart on real kubelets, and run the failure stories that match STORY. It needs root, or SUDO=sudo.
	@[ "$$(uname) $$($(SUDO) id -u)" = 'Linux 0' ] || { echo 'The real cluster needs Linux and root: add SUDO=sudo. make test runs the same stories on the sandbox.' >&2; exit 1; }
	test/cluster/fetch-tools.sh bin/cluster/tools
	$(GO) build -o bin/ ./cmd/muster
	rm -rf bin/cluster/images
	$(GO) -C hack/images run . --layout='$(abspath bin/cluster/images)' --arch=$$($(GO) env GOHOSTARCH) --tag=test
	$(TEST) -v -exec='$(SUDO) env "PATH=$(PATH)" "GOMODCACHE='"$$($(GO) env GOMODCACHE)"'"' ./test/cluster -real -run='TestStories/$(STORY)'

test-neighbours: build controllers ## Run the real Kueue, Karpenter, KEDA, Volcano and Kubeflow controllers that match NEIGHBOUR beside Muster. It needs prometheus and kubectl.
	GO='$(GO)' test/neighbours/build.sh '$(abspath bin/neighbours)'
	CI=true MUSTER_NEIGHBOURS='$(abspath bin/neighbours)' $(TEST) -count=1 -v -parallel=3 ./test -run='^TestNeighbours$$/$(NEIGHBOUR)'

test-bounds: build ## Hold the simulated figures and the API writes per pod to their bounds
	$(TEST) -count=1 ./bench

bounds: build ## Rewrite bench/bounds/ from the simulated figures as they are now
	$(TEST) -count=1 ./bench -run=SimulatedFigures -update

bench: build ## Run the benchmarks that match BENCH. MUSTER_TRACES names a folder with the public traces.
	$(GO) build -o bin/ k8s.io/kubernetes/cmd/kube-scheduler
	$(TEST) -run='^$$' -bench='$(BENCH)' ./pkg/internal/core/engine ./pkg/internal/lab/simulation
	$(TEST) -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=0 ./bench -seed=$(SEED)

soak: build ## Replay a trace until FAULTS faults have hit
	$(SOAK)

soak-race: build ## The same, with the race detector in the scheduler
	$(GO) build -race -o bin/race/ ./cmd/muster-scheduler
	$(SOAK) -scheduler=bin/race/muster-scheduler

# The linter caches findings with their absolute paths. Read in another checkout, they escape its exclusions.
export GOLANGCI_LINT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/muster-lint$(CURDIR)
# Named by its files, the example is checked as a part of this module. In its own, all of Kubernetes would be analysed again.
EXAMPLE = $(wildcard examples/plugin/*.go)

verify: ## Check go.mod, generated files, types, formatting and lint
	$(GO) mod tidy -diff
	$(GO) -C test/controllers mod tidy -diff
	$(GO) -C hack/images mod tidy -diff
	$(GO) -C hack/tools mod tidy -diff
	$(GO) -C examples/plugin mod tidy -diff
	GO='$(GO)' hack/generate.sh --check
	$(GO) list -m all > /dev/null
	@! grep -n '^replace' go.mod || { echo 'A replace directive breaks go install.'; exit 1; }
	$(GO) vet ./...
	$(GO) -C hack/images vet ./...
	$(GO) vet $(EXAMPLE)
	$(GOLANGCI_LINT) run
	$(GOLANGCI_LINT) run $(EXAMPLE)
	cd hack/images && $(GOLANGCI_LINT) run

clean: ## Remove the binaries and the archives
	rm -rf bin dist
