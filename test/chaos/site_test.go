//go:build chaos

package chaos

import (
	"fmt"
	"os/exec"
	"strings"
)

// A site is a bridge with a host for each rank. A host is a network namespace. One round uses a site
// at a time.
type site int

func (s site) name(host int) string { return fmt.Sprintf("s%dh%d", s, host) }

func address(host int) string { return fmt.Sprint("10.78.0.", host+1) }

func run(input string, argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%q: %w\n%s%s", argv, err, input, out)
	}
	return nil
}

func (s site) build() error {
	script := fmt.Sprintf("ip link add lan%d up type bridge\n", s)
	for host := range mostRanks {
		script += fmt.Sprintf(`ip netns add %[1]s
			ip link add %[1]s up master lan%[2]d type veth peer name eth0 netns %[1]s
			printf 'link set lo up\naddr add %[3]s/24 dev eth0\nlink set eth0 up\n' | ip -n %[1]s -batch -
			`, s.name(host), s, address(host))
	}
	return run(script, "sh", "-e")
}

func (s site) on(host int, argv ...string) []string {
	return append([]string{"ip", "netns", "exec", s.name(host)}, argv...)
}

// cut has a host drop, without a word, all that it gets from some others, and all that it sends them.
func (s site) cut(host int, bothWays bool, others ...int) error {
	var rules []string
	for _, other := range others {
		if rules = append(rules, fmt.Sprintf("input ip saddr %s drop", address(other))); bothWays {
			rules = append(rules, fmt.Sprintf("output ip daddr %s drop", address(other)))
		}
	}
	return s.filter(host, rules...)
}

// reset has a host answer the packets of open connections with resets, in both directions.
func (s site) reset(host int) error {
	const rule = " tcp flags & (syn | rst) == 0 reject with tcp reset"
	return s.filter(host, "input"+rule, "output"+rule)
}

func (s site) filter(host int, rules ...string) error {
	script := "add table ip chaos\n"
	for _, hook := range []string{"input", "output"} {
		script += fmt.Sprintf("add chain ip chaos %[1]s { type filter hook %[1]s priority 0; }\n", hook)
	}
	for _, rule := range rules {
		script += "add rule ip chaos " + rule + "\n"
	}
	return run(script, s.on(host, "nft", "-f", "-")...)
}

func (s site) heal(host int) error { return run("", s.on(host, "nft", "flush", "ruleset")...) }
