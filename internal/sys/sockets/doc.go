// Package sockets is TCP sockets whose calls never wait, and a set that tells which are readable. On Linux those are the
// kernel's own, with epoll. Elsewhere, goroutines on package net stand in for the kernel.
package sockets
