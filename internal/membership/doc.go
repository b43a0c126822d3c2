// Package membership knows which ranks are alive, and has the survivors agree.
//
// Every rank watches the next live one, so every death is seen. The news then floods an overlay of
// O(log P) neighbours a rank, and whoever hears it evicts the dead rank too.
//
// Silence alone does not say which end is at fault. So a rank accuses a silent peer only while it is in
// touch with a quorum of the ranks. One that is not becomes isolated, for good, and so does one that a
// peer has evicted, or that cannot connect for a shortage of its own. It tells the others so. Only ranks
// that are isolated themselves still believe what it says, and the rest evict it.
//
// [Rules] decides all of that, and [Voter] runs agreements. Neither does I/O, takes a lock or reads a
// clock. [View] connects the rules to a rank's transports.
package membership
