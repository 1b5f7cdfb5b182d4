GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: demo test test-mounts test-vm setup lint stress fuzz bench install-check

demo: setup
	go run ./examples/demo

test: setup
	.ci/test-tools
	go test -race -timeout 30m ./...
	go -C examples/lefthook test ./...

# The containment tests again, under a seccomp listener that keeps the guard from running.
test-mounts: setup
	go build -o bin/ ./internal/testutil/listener
	go test -exec $(CURDIR)/bin/listener -timeout 30m ./srtexec ./srttest -run "$$(.ci/containment-tests)" -skip SetID

# The tests that depend on the kernel, on Debian's, under emulation.
test-vm: setup
	.ci/test-vm

setup:
	go build -o bin/ ./cmd/...
	bin/srtdoctor -install

lint: bin/golangci-lint
	@unformatted=$$(gofmt -l $$(git ls-files '*.go')); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	GOARCH=arm64 go vet ./...
	GOOS=darwin go vet ./... && GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows go vet ./... && GOOS=windows go build ./...
	bin/golangci-lint run --allow-parallel-runners

bin/golangci-lint:
	GOBIN=$(CURDIR)/bin go install $(GOLANGCI_LINT)

# The long forms of the tests that kill, overlap and repeat.
stress: setup
	SRTKIT_REQUIRE=1 SRTKIT_FAULTS=500 SRTKIT_OVERLAPS=1000 SRTKIT_COMMANDS=10000 SRTKIT_POLICIES=100 SRTKIT_SEEDS=300 SRTKIT_CALLS=100000 SRTKIT_TRIES=1000 SRTKIT_GIT_SEEDS=25 \
		go test -v -count=1 -parallel 1 -timeout 60m ./srtexec -run 'KillsAtRandom|OverlappingRuns|StayFlat|ManyPolicies|CannotTell|NoSequence|CLIDenies|PooledSandbox|NoSignalFails|PollingReader|ManyApprovals|GitSequences'
	SRTKIT_REQUIRE=1 SRTKIT_VERDICTS=10000 SRTKIT_SEEDS=100 go test -v -count=1 -timeout 60m ./srttest -run 'NoFalsePass|MatchesTheCLI'
	SRTKIT_REQUIRE=1 SRTKIT_UNDO_SEEDS=1000 go test -count=1 -timeout 60m ./cmd/srtrun ./internal/guard/journal -run 'RandomKills|Undo|Rollback'

FUZZTIME ?= 20s
fuzz:
	git grep -oE '^func Fuzz\w+' -- '*_test.go' ':!*/testdata/*' | while IFS=: read -r file name; do \
		go test "./$$(dirname "$$file")" -run '^$$' -fuzz "^$${name#func }\$$" -fuzztime $(FUZZTIME) || exit; done

bench: setup
	go build -o bin/ ./internal/testutil/bench
	bin/bench

install-check: setup
	.ci/install-check
