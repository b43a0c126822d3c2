# The first two targets need only Go. Each of the others names what else it needs, from Debian, and
# fails without it. SHORT=1 picks the short sets of the slow ones, as .ci/run does.
short = $(if $(SHORT),-short)
core = ./comm ./mutex ./window/... ./rma ./internal/... ./test/conformance ./test/lifetime ./test/faults

.PHONY: run test build compare lint test-debug test-race test-install test-cluster test-ib test-arch model chaos

run: # ranks fight over one mutex
	go run ./bench/mutex_contention $(ARGS)

test:
	go test -timeout 20m ./...

build: # rmarun and rmainfo, into bin/
	go build -o bin/ ./cmd/...

compare: # gcc, and any of: openmpi-bin libopenmpi-dev, mpich libmpich-dev, etcd-server
	go run ./bench/compare $(ARGS)

lint: # golangci-lint 2, gcc, pkg-config, libibverbs-dev, libopenmpi-dev
	tools/lint

test-debug: # with the internal invariants checked
	go test -timeout 20m -tags rmadebug $(short) $(core)

test-race: # gcc
	GORACE=atexit_sleep_ms=0 go test -timeout 20m -race $(short) $(core)

test-install: # git
	go mod download
	go test -tags install ./test/install

test-cluster: # root, and the packages that test/cluster/doc.go lists
	go mod download -C examples/empi github.com/emer/empi
	go test -timeout 20m -tags cluster $(short) ./test/cluster

test-ib: # the packages that tools/test-ib and tools/softroce-vm list
	tools/test-ib $(short)

test-arch: # qemu-user-static, clang
	tools/test-arch $(short)

model: # spin, gcc
	tools/check-model $(if $(SHORT),,-full)

chaos: # root, iproute2, nftables
	go test -timeout 60m -tags chaos $(short) ./test/chaos
