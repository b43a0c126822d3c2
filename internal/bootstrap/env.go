package bootstrap

import (
	"fmt"
	"net"
	"strconv"

	"github.com/onesided/onesided/internal/settings"
)

func isSet(name string) bool { return settings.Text(name) != "" }

// number returns a variable that must hold an integer from low to high.
func number(name string, low, high int) (n int, err error) {
	if !isSet(name) {
		return 0, settings.Bad(name, "", fmt.Sprintf("a number from %d to %d", low, high))
	}
	err = settings.Number(&n, name, low, high)
	return n, err
}

// readPlace returns the place that two variables give.
func readPlace(rankName, sizeName string) (p place, err error) {
	if p.size, err = number(sizeName, 1, MaxRanks); err != nil {
		return p, err
	}
	if p.rank, err = number(rankName, 0, p.size-1); err != nil {
		return p, fmt.Errorf("%w, as %s is %d", err, sizeName, p.size)
	}
	return p, nil
}

// hostPort returns a variable that must hold a TCP address.
func hostPort(name string) (string, error) {
	address := settings.Text(name)
	host, port, err := net.SplitHostPort(address)
	if n, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil || n == 0 || host == "" {
		return "", settings.Bad(name, address, "host:port, such as node0:7400 or [fd00::1]:7400")
	}
	return address, nil
}

// values returns the values of some variables as one string.
func values(names ...string) []byte {
	var all []byte
	for _, name := range names {
		all = append(append(all, settings.Text(name)...), 0)
	}
	return all
}
