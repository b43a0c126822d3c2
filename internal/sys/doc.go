// Package sys is what a rank needs of its processor and kernel: ways to wait, memory ordering,
// and facts about the machine.
package sys
