package rma_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/onesided/onesided/rma"
)

func ExampleVector() {
	const rows, columns = 4, 10
	column := rma.Vector(rows, 1, columns) // indexes 0, 10, 20, 30
	fmt.Println(column.Count(), column.Span())
	// Output: 4 31
}

func ExampleStrided() {
	transposed := rma.Strided([]int{3, 2}, []int{1, 3}) // a 2x3 matrix by columns: 0, 3, 1, 4, 2, 5
	fmt.Println(transposed.Count(), transposed.Span())
	// Output: 6 6
}

func ExampleIndexed() {
	triangle := rma.Indexed([]int{1, 2, 3}, []int{0, 3, 6}) // the lower one of a 3x3 matrix
	fmt.Println(triangle.Count(), triangle.Span())
	// Output: 6 9
}

func ExampleSubarray() {
	interior := rma.Subarray([]int{10, 10}, []int{8, 8}, []int{1, 1}) // a grid without its halo
	fmt.Println(interior.Count(), interior.Span())
	// Output: 64 89
}

func ExampleLayout_Err() {
	fmt.Println(rma.Subarray([]int{10}, []int{8}, []int{3}).Err())
	// Output: out of range: dimension 0 of subarray does not fit: 8 elements from 3, of 10
}

func ExampleError() {
	var err error = &rma.Error{Op: "window.Flush", Rank: 3, Err: rma.ErrRankFailed}
	fmt.Println(err)
	if e, ok := errors.AsType[*rma.Error](err); ok && errors.Is(err, rma.ErrRankFailed) {
		fmt.Println("going on without rank", e.Rank)
	}
	// Output:
	// window.Flush: rank 3: rank failed
	// going on without rank 3
}

// A call that finishes at once returns a nil request, which needs no special care.
func ExampleRequest() {
	var r *rma.Request
	<-r.Done()
	fmt.Println(r.Test())
	fmt.Println(rma.WaitAll(context.Background(), r))
	// Output:
	// true <nil>
	// <nil>
}
