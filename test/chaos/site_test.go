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
	for host := range ranks {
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

// cut has a host drop, without a word, all that it sends to or gets from some others.
func (s site) cut(host int, others ...int) error {
	rules := "add table ip chaos\n"
	for hook, field := range map[string]string{"input": "saddr", "output": "daddr"} {
		rules += fmt.Sprintf("add chain ip chaos %[1]s { type filter hook %[1]s priority 0; }\n", hook)
		for _, other := range others {
			rules += fmt.Sprintf("add rule ip chaos %s ip %s %s drop\n", hook, field, address(other))
		}
	}
	return run(rules, s.on(host, "nft", "-f", "-")...)
}

func (s site) heal(host int) error { return run("", s.on(host, "nft", "flush", "ruleset")...) }
