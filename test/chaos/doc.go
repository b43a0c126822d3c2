// Package chaos kills, stops, starves and cuts off the ranks of running jobs, and audits what the others did.
//
//	go test -tags chaos ./test/chaos                              # 60 rounds
//	go test -tags chaos ./test/chaos -timeout 1h -rounds 1000
//	go test -tags chaos ./test/chaos -target home                 # only rounds that strike the mutex's home
//	go test -tags chaos ./test/chaos -seed 417 -rounds 1 -v       # one round again
//
// A seed fixes a round's plan, but not the timing of its ranks. It needs root, and Debian's iproute2
// and nftables. The rounds run in namespaces of their own, so they see no real network and leave no
// process behind.
package chaos
