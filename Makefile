# The generator, the Gorgonia adapter and the peers are modules of their own, so
# that users never download what they need.
MODULES := . internal/kernels/asm/gen adapt/gorgonia bench/peers
TAGGED = $(sort $(dir $(shell grep -rlE --include='*.go' '^//go:build.*(mpi|purego)' .)))
FUZZTIME ?= 20s

.PHONY: test test-cluster bench bench-peers generate lint fuzz api check-install ci

test:
	go test ./...

# Runs a job on three network namespaces, under both MPIs. It needs root, and is not part of CI.
test-cluster:
	mpi/cluster-test.sh

bench:
	go test -run '^$$' -bench . ./bench

# Needs GRADFOLD_PYTHON, a Python with torch, and for some peers
# GRADFOLD_PYTHON_OPENBLAS (see bench/README.md). The tag turns on Gorgonia's assembly.
# With ROWS, a pattern, it measures only the rows that match, and keeps the other figures.
bench-peers:
	cd bench/peers && go run -tags "$$(grep -qsw avx /proc/cpuinfo && echo avx)" . -rows '$(ROWS)' \
		-table ../../docs/performance.md -chart ../../docs/peers.svg

generate:
	go generate ./internal/kernels ./internal/gemm ./opt

# Needs golangci-lint 2, and an MPI for the files behind the tag mpi. Its cache and
# cgo's output hold absolute paths, so neither may be shared with a clone that could
# be gone, as -trimpath would do with the latter.
lint: export GOLANGCI_LINT_CACHE ?= $(CURDIR)/.cache/lint
lint:
	set -e; for module in $(MODULES); do (cd $$module && go vet ./... && golangci-lint run); done
	go vet -trimpath=false -tags mpi,purego $(TAGGED)
	GOFLAGS="$$GOFLAGS -trimpath=false" golangci-lint run --build-tags mpi,purego $(TAGGED)

fuzz:
	set -e; git grep '^func Fuzz' -- '*_test.go' | sed -E 's|/[^/]*:func (\w+).*| \1|' | while read -r dir name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) ./$$dir; \
	done

# Rewrites the listing of the API, after additions to it.
api:
	.ci/check-api -write

check-install:
	.ci/check-install

ci:
	.ci/run
