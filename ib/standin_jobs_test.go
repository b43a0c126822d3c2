//go:build ib && standin

package ib_test

import (
	"errors"
	"os"
	"testing"

	"github.com/onesided/onesided/ib"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/window"
)

func TestStandInServesAMappedFileByMessages(t *testing.T) {
	file, err := os.Create(ib.MakeUpCards(t, nil).Path("data"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	mem, err := unix.Mmap(int(file.Fd()), 0, 8192, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	err = errors.Join(err, file.Truncate(8192), comm.Local(2, func(c *comm.Comm) error {
		w, err := window.Create(c, mem[4096*c.Rank():][:4096])
		if err != nil {
			return err
		}
		return errors.Join(w.Fence(), w.PutValue(7, 1-c.Rank(), 0), w.Fence(window.NoSucceed), w.Free())
	}, comm.WithTransport("ib")))
	if err != nil || mem[0] != 7 || mem[4096] != 7 {
		t.Fatal(err)
	}
}
