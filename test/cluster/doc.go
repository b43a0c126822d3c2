// Package cluster tests jobs under real launchers and across hosts, which are network namespaces.
//
//	go test -tags cluster ./test/cluster
//
// It needs root and Debian's iproute2, nftables, vde-switch, vde-wirefilter, mpich, openmpi-bin,
// libopenmpi-dev, pkg-config, slurmctld, slurmd, slurm-client and munge. The tests run in
// namespaces of their own, so they see no real network and leave no process behind.
package cluster
