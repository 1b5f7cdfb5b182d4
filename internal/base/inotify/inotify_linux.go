// Package inotify reads the events of an inotify instance.
package inotify

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// An Event is about a name in a watched directory, or with no name, about the watched file itself.
type Event struct {
	Watch int // its descriptor
	Mask  uint32
	Name  string
}

// Drain handles each event that waits on fd, which must not block.
func Drain(fd int, handle func(Event)) {
	var buf [4096]byte
	for {
		n, _ := unix.Read(fd, buf[:])
		if n <= 0 {
			return
		}
		for events := buf[:n]; len(events) > 0; {
			size := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			handle(Event{
				Watch: int(int32(binary.NativeEndian.Uint32(events))),
				Mask:  binary.NativeEndian.Uint32(events[4:]),
				Name:  unix.ByteSliceToString(events[unix.SizeofInotifyEvent:size]),
			})
			events = events[size:]
		}
	}
}
