// Package rma holds the words that every layer of onesided shares: reduction operators ([Op]),
// non-contiguous selections ([Layout]), pending operations ([Request]) and errors ([Error]).
package rma
