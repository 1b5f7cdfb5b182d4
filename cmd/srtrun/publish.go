package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/srtkit/srtkit/internal/runconfig"
	"github.com/srtkit/srtkit/srtexec"
)

// A publisher forwards connections from the host's loopback to servers in a sandbox.
type publisher struct {
	listeners map[net.Listener]uint16 // with the port inside that each leads to
	serving   sync.WaitGroup
}

// newPublisher takes the host's ports, so that one in use is an error before anything runs.
func newPublisher(ports []runconfig.Port) (*publisher, error) {
	p := &publisher{listeners: map[net.Listener]uint16{}}
	for _, port := range ports {
		if err := p.addPort(port); err != nil {
			p.close()
			return nil, fmt.Errorf("-publish: %w", err)
		}
	}
	return p, nil
}

func (p *publisher) addPort(port runconfig.Port) error {
	v4, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port.Host)})
	if err != nil {
		return err
	}
	p.listeners[v4] = port.Inside
	if port.Host == 0 {
		printMessage("port %d is at %s", port.Inside, v4.Addr())
		return nil
	}
	// Many clients try ::1 first for localhost. A host without IPv6 is no fault,
	// but another server there would get their requests.
	v6, err := net.ListenTCP("tcp6", &net.TCPAddr{IP: net.IPv6loopback, Port: int(port.Host)})
	if errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	if err == nil {
		p.listeners[v6] = port.Inside
	}
	return nil
}

// startForwarding forwards connections until stop is called. stop waits up to a second for the last responses of the command.
func (p *publisher) startForwarding(in *srtexec.Instance) (stop func()) {
	const linger = time.Second
	ctx, cancel := context.WithCancel(context.Background())
	for listener, port := range p.listeners {
		p.serving.Go(func() { p.acceptConnections(ctx, listener, in, port) })
	}
	return func() {
		defer cancel()
		p.close()
		timer := time.AfterFunc(linger, cancel)
		defer timer.Stop()
		p.serving.Wait()
	}
}

func (p *publisher) acceptConnections(ctx context.Context, listener net.Listener, in *srtexec.Instance, port uint16) {
	const pause = 50 * time.Millisecond
	for {
		client, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // srtrun is short of descriptors until a connection ends
			time.Sleep(pause)
		default:
			p.serving.Go(func() { forwardConnection(ctx, client.(*net.TCPConn), in, port) })
		}
	}
}

func forwardConnection(ctx context.Context, client *net.TCPConn, in *srtexec.Instance, port uint16) {
	defer client.Close()
	server, err := in.DialContext(ctx, "tcp", "localhost:"+strconv.Itoa(int(port)))
	if err != nil {
		_ = client.SetLinger(0) // a reset, so that the client does not take it for an empty answer
		return
	}
	defer server.Close()
	abort := func() {
		_ = client.SetLinger(0)
		_ = client.Close()
		_ = server.Close()
	}
	release := context.AfterFunc(ctx, abort)
	defer release()

	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.Copy(server, client) // a server may well answer without reading it all
		if half, ok := server.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	})
	if _, err := io.Copy(client, server); err != nil {
		abort()
	}
	_ = client.CloseWrite()
	sending.Wait()
}

func (p *publisher) close() {
	for listener := range p.listeners {
		_ = listener.Close()
	}
}

// runPublished runs the command in an instance, since only that can be dialled.
func (v *invocation) runPublished(ctx context.Context, open func() (*srtexec.Instance, error)) (status, error) {
	if runtime.GOOS == "darwin" {
		return failure, errors.New("-publish needs Linux: on macOS a sandbox has no loopback of its own; set network.allowLocalBinding instead")
	}
	ports, err := newPublisher(v.Ports)
	if err != nil {
		return failure, err
	}
	defer ports.close()
	in, err := open()
	if err != nil {
		return failure, errors.Join(context.Cause(ctx), err)
	}
	defer in.Close() // if it died, the command has said why
	stop := ports.startForwarding(in)
	defer stop()
	return v.runCommand(ctx, in.CommandContext(v.supervisor.newStartContext(ctx), v.Command[0], v.Command[1:]...))
}
