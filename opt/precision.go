package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// Precision says how a rule stores its moments. The weights and the arithmetic
// keep the element type. A checkpoint of either precision loads into the other.
type Precision int

const (
	// FullPrecision stores moments in the element type.
	FullPrecision Precision = iota

	// BFloat16 stores them in two bytes each, with float32's range and 8
	// significant bits. They are rounded stochastically, so that a slow decay is
	// not lost. The random bits follow from the parameter's name, its step and the
	// element's index, so a run has the same bits everywhere and resumes exactly.
	BFloat16
)

// String returns the name of the constant.
func (p Precision) String() string {
	if p != FullPrecision && p != BFloat16 {
		return fmt.Sprintf("Precision(%d)", int(p))
	}
	return [...]string{"FullPrecision", "BFloat16"}[p]
}

func (p Precision) check() error {
	return require(p == FullPrecision || p == BFloat16, "Moments", "FullPrecision or BFloat16", int(p))
}

// array declares a moment.
func (p Precision) array(name string) rule.Array {
	return rule.Array{Name: name, BFloat16: p == BFloat16}
}

// kernel picks one of two kernels. They come from one formula, and so have the
// same places for their constants and options.
func (p Precision) kernel(full, half kernels.Kernel) kernels.Kernel {
	if p == BFloat16 {
		return half
	}
	return full
}

// fixed is the rule.Rule.Fixed of a rule with moments.
func (p Precision) fixed() string {
	return "Moments must stay " + p.String() + "; to convert them, load a checkpoint into a new rule"
}
