package rma

import "strconv"

// Op says how an accumulating call or a reduction combines two elements.
//
// An Op that is none of the constants is [ErrArg]; one that is not defined for the element type is
// [ErrType]. An array or struct that is all of one kind of number, with no padding, such as [3]float64,
// is combined number by number.
type Op uint8

// The operators, which are MPI's.
const (
	Sum        Op = iota + 1 // integers (wrapping), floats, complex numbers
	Prod                     // integers (wrapping), floats, complex numbers
	Min                      // integers, floats
	Max                      // integers, floats
	And                      // integers, bit by bit
	Or                       // integers, bit by bit
	Xor                      // integers, bit by bit
	LogicalAnd               // bools; integers, giving 0 or 1
	LogicalOr                // bools; integers, giving 0 or 1
	LogicalXor               // bools; integers, giving 0 or 1
	MinLoc                   // Loc or Loc64 of an integer or float; the lower index wins a tie
	MaxLoc                   // Loc or Loc64 of an integer or float; the lower index wins a tie
	Replace                  // any type; windows only
	NoOp                     // any type; GetAccumulate and FetchAndOp only
)

var opNames = [...]string{
	"Sum", "Prod", "Min", "Max", "And", "Or", "Xor",
	"LogicalAnd", "LogicalOr", "LogicalXor", "MinLoc", "MaxLoc", "Replace", "NoOp",
}

// String returns the constant's name.
func (op Op) String() string {
	if op < Sum || op > NoOp {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return opNames[op-Sum]
}

// Loc is the element type of [MinLoc] and [MaxLoc]: a value and where it was found.
type Loc[V any] struct {
	Value V
	Index int32
}

// Loc64 is [Loc] with a 64-bit index. Any struct with just these two fields is one of the two.
type Loc64[V any] struct {
	Value V
	Index int64
}
