// Package child is what a launcher needs of its operating system, beyond package os/exec.
package child
