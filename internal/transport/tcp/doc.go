// Package tcp carries active messages over one TCP connection per pair of ranks.
//
// Package net makes a connection and package auth proves it. Its descriptor then leaves Go's
// netpoller: senders write it and pollers read it with non-blocking system calls of their own.
//
// A connection that breaks is dialled again, and the stream goes on where the receiver has it. The
// peer is lost only if its kernel refuses the dial, if it says that it has evicted this rank, or if it
// stays silent.
//
// # Limits
//
//   - A payload is at most 1 MiB. Quiet is ignored, and More is MSG_MORE. A rank does not send
//     to itself.
//   - When a rank stops polling after a run of waits in quick succession, and nobody sleeps, the
//     next message may lie for 250 µs, or for an eighth of that run, up to 2 ms.
//   - A rank listens on at most 8 addresses, IPv4 first, and no link-local one. A
//     dialer gives one a head start of 25 ms before it also tries the next.
//   - An idle connection costs a descriptor and under 2 KiB, and no goroutine. Encryption adds
//     up to 40 KiB. A
//     connection holds at most one message that is partly sent and one that is partly received,
//     and a thread while its socket is full.
//   - Send without Wait reports false while the connection is being made, or is busy with another
//     message.
//   - With a Config.Timeout of 0, a peer that cannot be reached is dialled for ever.
//   - A connection keeps a copy of what its kernel has queued, and at most twice that and 32 KiB.
//   - Only a connected peer hears the goodbye of Close. One that dials later is refused, and loses
//     this rank with that cause, not with ErrLeft.
//   - Close waits until each peer's kernel has what Send accepted, or that peer is lost. A
//     Receiver's methods must not call it.
package tcp
