// Package examples has no code of its own. Each folder below it is a program that checks its own
// answer, and runs on any number of ranks. README.md lists them.
package examples
