package arch_test

import (
	"fmt"

	"github.com/onesided/onesided/arch"
)

func ExampleLocal() {
	wire := arch.Local().Wire() // what a rank tells its peers
	peer, err := arch.Parse(wire)
	fmt.Println(peer.NeedsSwap(arch.Local()), err)
	// Output: false <nil>
}

func ExampleParse() {
	s390x, err := arch.Parse([4]byte{0xff, 0x5a, 0x40, 0x08})
	fmt.Println(s390x, err)

	amd64, err := arch.Parse([4]byte{0x00, 0x40, 0x9a, 0xff})
	fmt.Println(amd64, err)

	_, err = arch.Parse([4]byte{})
	fmt.Println(err)
	// Output:
	// 0xff5a4008 (big-endian, long 64, bool 8, logical 8, long double 128: exponent 15, mantissa 113) <nil>
	// 0xff9a4000 (little-endian, long 64, bool 8, logical 8, long double 128: exponent 15, mantissa 64, Intel) <nil>
	// arch: not an architecture word: 00 00 00 00 has the wrong header bits
}

func ExampleDescriptor_Has() {
	const mips arch.Descriptor = 0xff000008
	fmt.Println(mips.Has(arch.BigEndian), mips.Has(arch.Long64), mips.ByteOrder())
	// Output: true false BigEndian
}

func ExampleSwap32() {
	data := []byte{0, 0, 0, 1, 0xa, 0xb, 0xc, 0xd}
	arch.Swap32(data, data)
	fmt.Printf("% x\n", data)
	// Output: 01 00 00 00 0d 0c 0b 0a
}
