package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// withServer calls body while a new server with default settings is up, and then removes it.
func withServer(ctx context.Context, program string, body func(endpoint string) error) error {
	path, err := exec.LookPath(program)
	if err != nil {
		return fmt.Errorf("%w (Debian's package is etcd-server)", err)
	}
	urls, err := freeURLs(2)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "onesided-etcd-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	clients, peers := urls[0], urls[1]
	server := exec.Command(path, "--data-dir", dir, "--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
	var log strings.Builder
	server.Stderr = &log
	server.Env = []string{"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH} // and none of the user's ETCD_* settings
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		return err
	}
	alive, ended := context.WithCancelCause(ctx)
	reaped := make(chan struct{})
	go func() {
		err := server.Wait()
		ended(errors.Join(fmt.Errorf("%s ended", program), err, errors.New(strings.TrimSpace(log.String()))))
		close(reaped)
	}()
	defer func() {
		_ = server.Process.Kill() // fails only if it has ended
		<-reaped
	}()
	if err := awaitHealth(alive, clients); err != nil {
		return err
	}
	return body(clients)
}

// freeURLs returns addresses on loopback that nothing listens on.
func freeURLs(n int) (urls []string, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		urls = append(urls, "http://"+l.Addr().String())
	}
	return urls, nil
}

func awaitHealth(ctx context.Context, url string) error {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the server was not healthy after %v", patience))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/health", nil)
	if err != nil {
		return err
	}
	for {
		if reply, err := http.DefaultClient.Do(request); err == nil {
			reply.Body.Close()
			if reply.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
