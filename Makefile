# The first two targets need only Go. Each of the others names what else it needs, from Debian, and
# fails without it. SHORT=1 picks the short sets of the slow ones, as .ci/run does.
short = $(if $(SHORT),-short)
core = ./comm ./mutex ./window/... ./rma ./internal/... ./test/conformance ./test/lifetime ./test/faults

.PHONY: run test build compare lint test-debug test-race test-install test-portable test-cluster test-fabrics test-ib test-arch model chaos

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

test-portable: # what macOS and Windows run: here under a build tag, and vetted for both
	go test -timeout 20m -tags portable $(short) ./mutex ./window/... ./bench/mutex_contention
	go test -timeout 20m -tags portable $(short) -run 'Test(Contract|Processes|Local|NoLauncher|Abort|WaitsEnd)|MatchTheModel' ./internal/transport/tcp ./test/conformance
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOOS=windows GOARCH=amd64 go vet ./...

test-install: # git
	go mod download
	go test -tags install ./test/install

test-cluster: # root, and the packages that test/cluster/doc.go lists
	go mod download -C examples/empi github.com/emer/empi
	go test -timeout 20m -tags cluster $(short) ./test/cluster

test-fabrics: # gcc, libibverbs-dev
	mkdir -p bin && gcc -O1 -shared -fPIC -o bin/standin.so ib/testdata/standin.c
	go test -count 1 -timeout 10m -tags ib,standin,rmadebug -exec "env LD_PRELOAD=$(CURDIR)/bin/standin.so" -run StandIn $(short) ./ib

test-ib: # the packages that tools/test-ib and tools/softroce-vm list
	tools/test-ib $(short)

test-arch: # qemu-user-static, clang
	tools/test-arch $(short)

model: # spin, gcc
	tools/check-model $(if $(SHORT),,-full)

chaos: # root, iproute2, nftables
	go test -timeout 60m -tags chaos $(short) ./test/chaos
