//go:build cluster

package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/transport/auth"
)

// mixed is what the role "tickets" prints on two hosts of two ranks.
var mixed = []string{"rank 0 [shm tcp tcp]", "rank 1 [shm tcp tcp]", "rank 2 [tcp tcp shm]", "rank 3 [tcp tcp shm]"}

func TestScenario14TicketsFromLocalAndRemoteRanks(t *testing.T) {
	twoHosts(t, "")
	contains(t, startByHand(t, twoByTwo, nil, self, "rank", "tickets", "3000").succeeds(), mixed...)
}

func TestScenario15UnreachableFirstInterface(t *testing.T) {
	const first = "ip link add first up type veth peer name other; ip link set other up; "
	for name, setUp := range map[string]string{
		"no route": first + "ip addr add 10.88.$1.1/24 dev first",
		// Packets go to a neighbour that is not there, and no error comes back.
		"silent": first + `ip addr add 10.88.0.$1/24 dev first; ip neigh add 10.88.0.$((3 - $1)) lladdr 02:00:00:00:00:01 dev first`,
		// As with Docker's bridge, the peer's address leads back to this host.
		"same address": first + "ip addr add 10.88.0.1/24 dev first",
	} {
		t.Run(name, func(t *testing.T) {
			twoHosts(t, setUp)
			contains(t, startByHand(t, twoByTwo, nil, self, "rank", "tickets", "10").succeeds(), mixed...)

			var out string
			for _, p := range startByHand(t, []host{hostA, hostB}, []string{"RMA_IFACE=first", "RMA_TIMEOUT=3s"}, self, "rank", "tickets", "10") {
				out += p.fails()
			}
			contains(t, out, "RMA_IFACE")
		})
	}
}

func TestScenario16LostRank(t *testing.T) {
	survives := func(t *testing.T, j job) {
		j.await("done")
		for _, p := range j {
			contains(t, p.said.String(), "fence failed: true", "lock failed: true", "receive failed: true", "mutex failed: true")
		}
	}
	t.Run("killed", func(t *testing.T) {
		twoHosts(t, "")
		j := startByHand(t, twoByTwo, []string{"RMA_TIMEOUT=0"}, self, "rank", "lose")
		j.await("ready")
		if err := j[3].Process.Kill(); err != nil {
			t.Fatal(err)
		}
		survives(t, j[:3])
	})
	t.Run("silent", func(t *testing.T) {
		twoHosts(t, "")
		j := startByHand(t, []host{hostA, hostA, hostA, hostB}, []string{"RMA_TIMEOUT=3s"}, self, "rank", "lose")
		j.await("ready")
		hostB.drop(t, "meta l4proto tcp")
		survives(t, j[:3])
		j[3].await("receive failed: true")
	})
}

func TestDelayAndLoss(t *testing.T) {
	twoHosts(t, "")
	hostB.delay(t, "2+1")
	hostB.drop(t, "iifname eth0 numgen random mod 100 lt 2")
	hostA.drop(t, "iifname eth0 numgen random mod 100 lt 2")
	contains(t, startByHand(t, twoByTwo, nil, self, "rank", "tickets", "100").succeeds(), mixed...)
	checkBenchmark(t, startByHand(t, twoByTwo, nil, benchmark(t)...).succeeds())
}

func TestOnlyTLSHidesDataAndTheSecretNeverShows(t *testing.T) {
	for _, tls := range []string{"0", "", "1"} {
		t.Run("RMA_TLS="+tls, func(t *testing.T) {
			twoHosts(t, "")
			recorded := hostB.record(t)
			out := startByHand(t, twoByTwo, []string{"RMA_TLS=" + tls}, self, "rank", "tickets", "100").succeeds()
			contains(t, out, mixed...)
			wire := recorded()
			if seen := bytes.Contains(wire, []byte(marker)); len(wire) == 0 || seen != (tls == "0") {
				t.Errorf("payload seen in %d bytes of traffic: %t", len(wire), seen)
			}
			if bytes.Contains(wire, []byte(secret)) || strings.Contains(out, secret) {
				t.Error("the secret shows")
			}
		})
	}
}

func TestStrangersAtARunningJob(t *testing.T) {
	twoHosts(t, "")
	j := startByHand(t, twoByTwo, nil, self, "rank", "later", "100")
	j.await("ready")
	// Nothing but the job runs on the host, so these are the ports of its two ranks there.
	ports := strings.Fields(hostB.sh(t, `ss -Htln | tr -s " " | cut -d" " -f4`))
	if len(ports) != 2 {
		t.Fatalf("the ranks listen on %q", ports)
	}
	var strangers []net.Conn
	dial := func(port string) net.Conn {
		conn, err := net.Dial("tcp", port)
		if err == nil {
			t.Cleanup(func() { conn.Close() })
			err = conn.SetDeadline(time.Now().Add(patience))
		}
		if err != nil {
			t.Fatal(err)
		}
		strangers = append(strangers, conn)
		return conn
	}
	for i, port := range ports {
		_, _ = dial(port).Write(bytes.Repeat([]byte{0xff}, 1<<20)) // the rank may hang up halfway
		wrong := auth.Config{Secret: []byte("wrong"), Size: len(j), Arch: arch.Local()}
		if _, err := auth.Client(dial(port), wrong, 2+i); !errors.Is(err, auth.ErrSecret) {
			t.Errorf("a wrong secret got %v", err)
		}
	}
	for range 1000 {
		dial(ports[0])
	}
	for _, p := range j[2:] {
		if open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Process.Pid)); err != nil || len(open) > 200 {
			t.Errorf("a rank holds %d descriptors: %v", len(open), err)
		}
	}
	for _, conn := range strangers {
		if answer, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) || len(bytes.Trim(answer, "\x00")) > 0 {
			t.Fatalf("a stranger got %q, %v", answer, err)
		}
	}

	for range 1000 { // these wait at the door while the job works
		dial(ports[1])
	}
	for _, p := range j {
		p.in.Close()
	}
	contains(t, j.succeeds(), mixed...)
}

func TestConformance(t *testing.T) {
	suite := build(t, "build", "test/conformance/suite")
	for tls, argv := range map[string][]string{
		"RMA_TLS=":  {suite, fmt.Sprint("-short=", testing.Short())},
		"RMA_TLS=0": {suite, "-short"},
	} {
		t.Run(tls, func(t *testing.T) {
			twoHosts(t, "")
			contains(t, startByHand(t, twoByTwo, []string{tls}, self, "rank", "tickets", "1").succeeds(), mixed...)
			contains(t, startByHand(t, twoByTwo, []string{tls}, argv...).succeeds(), "cases on 4 ranks")
		})
	}
}

// Rank 0's host resets its own end of each connection on which it answers, so the dialer's end stays open.
func TestAHandshakeThatIsResetAtOneEnd(t *testing.T) {
	twoHosts(t, "")
	j := startByHand(t, twoByTwo, []string{"RMA_TIMEOUT=0"}, self, "rank", "half-open")
	j.await("ready")
	hostA.sh(t, `nft "add table inet f; add chain inet f out { type filter hook output priority 0; }; add rule inet f out tcp sport != 7400 tcp flags & psh == psh reject with tcp reset"`)
	j[2].in.Close()
	time.Sleep(500 * time.Millisecond)
	hostA.sh(t, "nft flush ruleset")
	j[2].await("sent: <nil>")
}
