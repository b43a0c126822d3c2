module github.com/onesided/onesided/bench/etcd

go 1.26.0

require (
	github.com/onesided/onesided v0.0.0
	go.etcd.io/etcd/client/v3 v3.6.17
)

replace github.com/onesided/onesided => ../..
