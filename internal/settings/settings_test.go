package settings

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/onesided/onesided/rma"
)

func readWith(t *testing.T, env map[string]string) (Settings, error) {
	for _, name := range []string{"TRANSPORT", "IFACE", "TIMEOUT", "TLS", "QUORUM", "STATS", "TRACE"} {
		t.Setenv("RMA_"+name, env[name])
	}
	return Read([]string{"shm", "tcp", "ib"})
}

func TestGoodValues(t *testing.T) {
	for _, c := range []struct {
		env  map[string]string
		want Settings
	}{
		{nil, Settings{Timeout: time.Minute}},
		{map[string]string{"TRANSPORT": " TCP ", "TIMEOUT": "0"}, Settings{Transport: "tcp"}},
		{map[string]string{"IFACE": "Eth0", "TIMEOUT": "90S", "TLS": "Yes"}, Settings{Iface: "Eth0", Timeout: 90 * time.Second, TLS: On}},
		{map[string]string{"IFACE": "fd00::/8", "TLS": "0", "QUORUM": " Off", "STATS": "1", "TRACE": " Out "}, Settings{Iface: "fd00::/8", TLS: Off, Quorum: Off, Timeout: time.Minute, Stats: true, Trace: "Out"}},
	} {
		if got, err := readWith(t, c.env); err != nil || got != c.want {
			t.Errorf("%v: got %+v, %v; want %+v", c.env, got, err, c.want)
		}
	}
}

func TestBadValuesAreNamedWithWhatTheyAccept(t *testing.T) {
	for _, c := range [][3]string{
		{"TRANSPORT", "udp", "shm, tcp or ib"},
		{"IFACE", "10.0.0.0/33", "subnet"},
		{"IFACE", "eth0 eth1", "interface"},
		{"TIMEOUT", "60", "90s"},
		{"TIMEOUT", "-1s", "90s"},
		{"TLS", "2", "1 or 0"},
		{"STATS", "maybe", "1 or 0"},
	} {
		_, err := readWith(t, map[string]string{c[0]: c[1]})
		if !errors.Is(err, rma.ErrArg) || !strings.Contains(err.Error(), "RMA_"+c[0]+`="`+c[1]) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

func TestAllBadValuesAreNamedAtOnce(t *testing.T) {
	_, err := readWith(t, map[string]string{"TLS": "x", "TIMEOUT": "x"})
	if err == nil || strings.Count(err.Error(), "RMA_") != 2 {
		t.Errorf("got %v", err)
	}
}

func TestABadValueSpoilsNoOther(t *testing.T) {
	if s, err := readWith(t, map[string]string{"TLS": "1", "TIMEOUT": "x"}); err == nil || s.TLS != On || s.Timeout != DefaultTimeout {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestASwitchIsNoFolder(t *testing.T) {
	if s, err := readWith(t, map[string]string{"TRACE": "Off"}); err != nil || s.Trace != "" {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := readWith(t, map[string]string{"TRACE": "1"}); err == nil || !strings.Contains(err.Error(), "a folder") {
		t.Errorf("got %v", err)
	}
}
