package finite

import (
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/snapshot"
)

// CheckFile is Check for the values that a load of the file would give the
// tensors. It leaves the tensors as they are.
func (t Trained) CheckFile(file *safetensors.Reader) error {
	stored := map[string]safetensors.Tensor{}
	for _, tensor := range file.Tensors {
		stored[tensor.Name] = tensor
	}
	return state.Export(func(items []state.Item, _ map[string]string) error {
		idle := map[string]bool{}
		for _, item := range items {
			if item.Owner.Role == state.StepCount {
				idle[item.Owner.Param] = !isPositive(file, stored[item.Name])
			}
		}
		buffer := make([]byte, min(file.Data.Size(), 256<<10))
		for _, item := range items {
			if idle[ownerOf(item)] {
				continue
			}
			if err := checkStored(file, stored[item.Name], buffer); err != nil {
				return err
			}
		}
		return nil
	}, t.Weights, t.Optimizer)
}

// isPositive reads a counter. It is false for one that the file lacks, as it
// does for a parameter that was frozen.
func isPositive(file *safetensors.Reader, counter safetensors.Tensor) bool {
	value := make([]byte, min(counter.Len(), 8))
	_, err := file.Data.ReadAt(value, counter.Begin)
	return err == nil && !isZero(value)
}

func checkStored(file *safetensors.Reader, tensor safetensors.Tensor, buffer []byte) error {
	mask := exponents[snapshot.TypeOf(tensor.Dtype)]
	for at := tensor.Begin; mask != 0 && at < tensor.End; at += int64(len(buffer)) {
		chunk := buffer[:min(tensor.End-at, int64(len(buffer)))]
		if n, err := file.Data.ReadAt(chunk, at); n < len(chunk) {
			return err
		}
		if cpu.IsBigEndian {
			slices.Reverse(chunk) // the order of the elements does not matter
		}
		if !allFinite(chunk, mask) {
			return Error{tensor.Name}
		}
	}
	return nil
}
