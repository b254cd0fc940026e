// Package finite finds a NaN or an infinity in what an optimizer has computed:
// the weights that it has updated, and its own state.
package finite

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/state"
)

// Error names a tensor that is not finite. It matches grad.ErrNonFinite.
type Error struct{ Name string }

func (e Error) Error() string { return fmt.Sprintf("%q holds a NaN or an infinity", e.Name) }

func (Error) Unwrap() error { return grad.ErrNonFinite }

// Trained is the tensors that must be finite.
type Trained struct {
	Weights   state.Part // the parameters of the optimizer
	Optimizer state.Part
}

// ownerOf returns the parameter that an item belongs to, or is.
func ownerOf(item state.Item) string { return cmp.Or(item.Owner.Param, item.Name) }

// Check reads the tensors once. A parameter that has had no update, such
// as a mask, may hold anything, and so may its state. If within is not nil, Check
// reads the weights once more inside it, as is needed for their average.
func (t Trained) Check(within func(func() error) error) error {
	idle := map[string]bool{}
	check := func(items []state.Item, _ map[string]string) error {
		for _, item := range items {
			if item.Owner.Role == state.StepCount && isZero(item.Data) {
				idle[item.Owner.Param] = true
			}
		}
		for _, item := range items {
			if !idle[ownerOf(item)] && !allFinite(item.Data, exponents[item.Type]) {
				return Error{item.Name}
			}
		}
		return nil
	}
	if err := state.Export(check, t.Weights, t.Optimizer); err != nil || within == nil {
		return err
	}
	return within(func() error { return state.Export(check, t.Weights) })
}

func isZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// exponents has, for each float type, the exponent bits of all elements in a
// 64-bit word.
var exponents = map[state.Type]uint64{
	state.Float64:  0x7ff0_0000_0000_0000,
	state.Float32:  0x7f80_0000_7f80_0000,
	state.BFloat16: 0x7f80_7f80_7f80_7f80,
}

// allFinite reports whether no element of data, in this machine's byte order,
// has all its exponent bits set. Adding 1 to such an exponent carries into the
// sign bit, so one addition tests a whole word. A mask of 0 is a type that is
// always finite.
func allFinite(data []byte, mask uint64) bool {
	if mask == 0 {
		return true
	}
	const stride = 64
	ones, order := mask&^(mask<<1), binary.NativeEndian
	var last [stride]byte
	copy(last[:], data[len(data)/stride*stride:])
	var sums uint64
	for _, data := range [][]byte{data, last[:]} {
		for ; len(data) >= stride; data = data[stride:] {
			b := (*[stride]byte)(data)
			sums |= (order.Uint64(b[0:])&mask + ones) | (order.Uint64(b[8:])&mask + ones) |
				(order.Uint64(b[16:])&mask + ones) | (order.Uint64(b[24:])&mask + ones) |
				(order.Uint64(b[32:])&mask + ones) | (order.Uint64(b[40:])&mask + ones) |
				(order.Uint64(b[48:])&mask + ones) | (order.Uint64(b[56:])&mask + ones)
		}
	}
	return sums&^mask == 0
}
