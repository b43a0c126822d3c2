package ib_test

import (
	"fmt"
	"log"

	"github.com/onesided/onesided/ib"
)

func ExampleDevices() {
	devices, err := ib.Devices()
	if err != nil {
		log.Fatal(err)
	}
	for _, d := range devices {
		fmt.Println(d, "is near cores", d.Cores)
	}
}

func ExampleDevice_String() {
	fmt.Println(ib.Device{Name: "mlx5_0", Ports: []ib.Port{{Number: 1, State: ib.PortActive, LinkLayer: ib.InfiniBand}}})
	// Output: mlx5_0 (port 1 ACTIVE InfiniBand)
}
