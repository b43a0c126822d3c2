// Package tcp carries active messages over one TCP connection per pair of ranks.
//
// Package net makes a connection and package auth proves it. Its descriptor then leaves Go's
// netpoller: senders write it and pollers read it with non-blocking system calls of their own.
//
// # Limits
//
//   - A payload is at most 1 MiB. Quiet is ignored, and More is MSG_MORE. A rank does not send
//     to itself.
//   - When a rank stops polling after a run of waits in quick succession, and nobody sleeps, the
//     next message may lie for up to 250 µs.
//   - A rank listens on at most 8 addresses, IPv4 first, and no link-local one. A
//     dialer gives one a head start of 25 ms before it also tries the next.
//   - An idle connection costs a descriptor and under 2 KiB, and no goroutine. TLS adds the buffers
//     of crypto/tls, two copies of each payload, and a few small allocations a message. A
//     connection holds at most one message that is partly sent and one that is partly received,
//     and a thread while its socket is full.
//   - Send without Wait reports false while the connection is being made, or is busy with another
//     message.
//   - Silence is noticed after 1 to 1.25 times Config.Timeout. A Timeout of 0 still leaves the
//     kernel's own limits on retransmission, which are minutes.
//   - Only a connected peer hears the goodbye of Close. One that dials later is refused, and loses
//     this rank with that cause, not with ErrLeft.
//   - Close waits until each peer's kernel has what Send accepted, or that peer is lost. A
//     Receiver's methods must not call it.
package tcp
