package ib

import (
	"fmt"
	"strings"
	"testing"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// A fakePort is port 1 of a device. Each GID is an address, a RoCE version and an interface.
type fakePort struct {
	device, state, layer, cores string
	gids                        []string
}

var (
	roce = fakePort{"roce", "4: ACTIVE", "Ethernet", "1", []string{
		"fe80::1 1 eth0", "fe80::1 2 eth0", ":: 1 eth0", "2001:db8::1 2 eth0",
		"::ffff:192.0.2.1 1 eth0", "::ffff:192.0.2.1 2 eth0", "::ffff:198.51.100.1 2 vlan7",
	}}
	bare  = fakePort{"bare", "4: ACTIVE", "Ethernet", "2", []string{"fe80::2 2 eth1"}}
	blank = fakePort{"blank", "4: ACTIVE", "Ethernet", "1", []string{":: 1 eth2"}}
	down  = fakePort{"down", "1: DOWN", "InfiniBand", "1", []string{"fe80::3 1 -"}}
	left  = fakePort{"left", "4: ACTIVE", "InfiniBand", "1", []string{"fe80::4 1 -"}}
	right = fakePort{"right", "4: ACTIVE", "InfiniBand", "2", []string{"fe80::5 1 -"}}
)

func fakePaths(t *testing.T, ports []fakePort, env, iface string, cores byte) ([]Path, error) {
	files := map[string]string{}
	for _, p := range ports {
		top := "class/infiniband/" + p.device
		files[top+"/device/local_cpus"], files[top+"/ports/1/state"], files[top+"/ports/1/link_layer"] = p.cores, p.state, p.layer
		for i, gid := range p.gids {
			fields := strings.Fields(gid)
			files[fmt.Sprint(top, "/ports/1/gids/", i)] = fields[0]
			files[fmt.Sprint(top, "/ports/1/gid_attrs/types/", i)] = map[string]string{"1": "IB/RoCE v1", "2": "RoCE v2"}[fields[1]]
			files[fmt.Sprint(top, "/ports/1/gid_attrs/ndevs/", i)] = fields[2]
		}
	}
	setenv(t, "RMA_IB_DEVICE= RMA_IB_PORT= RMA_IB_GID_INDEX= "+env)
	o, err := readOptions()
	if err != nil {
		t.Fatal(err)
	}
	return paths(fakeSysfs(t, files), o, iface, sys.Cores{cores})
}

func TestPathOrder(t *testing.T) {
	for name, c := range map[string]struct {
		ports      []fakePort
		env, iface string
		cores      byte
		want       string // device/GID
	}{
		"RoCE v2 on IPv4":        {ports: []fakePort{roce}, want: "roce/5"},
		"an interface":           {ports: []fakePort{roce}, iface: "vlan7", want: "roce/6"},
		"a subnet":               {ports: []fakePort{roce}, iface: "2001:db8::/32", want: "roce/3"},
		"another interface":      {ports: []fakePort{roce}, iface: "eth9", want: "roce/5"},
		"a GID by index":         {ports: []fakePort{roce}, env: "RMA_IB_GID_INDEX=1", want: "roce/1"},
		"routable before near":   {ports: []fakePort{bare, roce}, cores: 2, want: "roce/5 bare/0"},
		"InfiniBand before RoCE": {ports: []fakePort{roce, right, down, blank}, cores: 1, want: "right/0 roce/5"},
		"near the first core":    {ports: []fakePort{left, right}, cores: 1, want: "left/0 right/0"},
		"near the second core":   {ports: []fakePort{left, right}, cores: 2, want: "right/0 left/0"},
		"a device by name":       {ports: []fakePort{left, right}, env: "RMA_IB_DEVICE=Right RMA_IB_PORT=1", cores: 1, want: "right/0"},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := fakePaths(t, c.ports, c.env, c.iface, c.cores)
			var got []string
			for _, p := range found {
				got = append(got, fmt.Sprint(p.Device, "/", p.GIDIndex))
			}
			if strings.Join(got, " ") != c.want || err != nil {
				t.Errorf("got %v, %v; want %s", got, err, c.want)
			}
		})
	}
}

func TestNoPath(t *testing.T) {
	_, err := fakePaths(t, nil, "", "", 1)
	wantError(t, err, ErrNoDevice, "class/infiniband")
	for env, why := range map[string]string{
		"RMA_IB_DEVICE=down":                    "no port is active on down",
		"RMA_IB_DEVICE=mlx9":                    `RMA_IB_DEVICE="mlx9" names no device`,
		"RMA_IB_DEVICE=blank":                   "it has no GID",
		"RMA_IB_PORT=2":                         "RMA_IB_PORT=2 names no active port",
		"RMA_IB_DEVICE=roce RMA_IB_GID_INDEX=2": "RMA_IB_GID_INDEX=2 names no GID",
		"RMA_IB_GID_INDEX=99":                   "RMA_IB_GID_INDEX=99 names no GID",
	} {
		_, err := fakePaths(t, []fakePort{roce, down, blank}, env, "", 1)
		wantError(t, err, rma.ErrUnsupported, why, "down (port 1 DOWN InfiniBand)", "roce (port 1 ACTIVE Ethernet)")
	}
}
