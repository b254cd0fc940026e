// Package finite finds a NaN or an infinity in what an optimizer has computed:
// the weights that it has updated, and its own state.
package finite

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/snapshot"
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

// Check reads the tensors once. If within is not nil, it reads the weights once
// more inside it, as is needed for their average.
func (t Trained) Check(within func(func() error) error) error {
	c := checker{idle: map[string]bool{}, read: func(item state.Item, use func(state.Type, []byte)) error {
		use(item.Type, item.Data)
		return nil
	}}
	if err := state.Export(c.check, t.Weights, t.Optimizer); err != nil || within == nil {
		return err
	}
	return within(func() error { return state.Export(c.check, t.Weights) })
}

// CheckFile is Check for the values that a load of the file would give the
// tensors. It leaves the tensors as they are.
func (t Trained) CheckFile(file *safetensors.Reader) error {
	stored := map[string]safetensors.Tensor{}
	for _, tensor := range file.Tensors {
		stored[tensor.Name] = tensor
	}
	buffer := make([]byte, min(file.Data.Size(), 256<<10))
	c := checker{idle: map[string]bool{}, read: func(item state.Item, use func(state.Type, []byte)) error {
		tensor := stored[item.Name] // It is empty if the file lacks it.
		for at := tensor.Begin; at < tensor.End; at += int64(len(buffer)) {
			chunk := buffer[:min(tensor.End-at, int64(len(buffer)))]
			if n, err := file.Data.ReadAt(chunk, at); n < len(chunk) {
				return err
			}
			if cpu.IsBigEndian {
				slices.Reverse(chunk) // The order of the elements does not matter.
			}
			use(snapshot.Types[tensor.Dtype], chunk)
		}
		return nil
	}}
	return state.Export(c.check, t.Weights, t.Optimizer)
}

// checker looks through items. A parameter that has had no update, such as a mask,
// may hold anything, and so may its state.
type checker struct {
	read func(item state.Item, use func(state.Type, []byte)) error // calls use on each piece of the values
	idle map[string]bool
}

func (c checker) check(items []state.Item, _ map[string]string) (err error) {
	for _, item := range items {
		if item.Owner.Role == state.StepCount {
			c.idle[item.Owner.Param] = true
			err = cmp.Or(err, c.read(item, func(_ state.Type, count []byte) {
				c.idle[item.Owner.Param] = bytes.Count(count, []byte{0}) == len(count)
			}))
		}
	}
	for _, item := range items {
		sound := true
		if err == nil && !c.idle[cmp.Or(item.Owner.Param, item.Name)] {
			err = c.read(item, func(t state.Type, piece []byte) { sound = sound && allFinite(piece, exponents[t]) })
		}
		if !sound {
			return Error{item.Name}
		}
	}
	return err
}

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
