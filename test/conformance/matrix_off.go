//go:build race || rmadebug

package conformance

// These builds check the protocols, which are the same for all types.
var moreSubjects []subject
