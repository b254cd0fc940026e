package main

// format is a way of storing elements. The numbers are those of gemm.Format.
type format int

const (
	formatFloat32 format = iota
	formatFloat64
	formatFloat16
	formatBFloat16
)

func (f format) String() string { return [...]string{"float32", "float64", "float16", "bfloat16"}[f] }

// wideBytes returns the size of an element in a register.
func (f format) wideBytes() int {
	if f == formatFloat64 {
		return 8
	}
	return 4
}

// storedBytes returns the size of an element in memory.
func (f format) storedBytes() int { return [...]int{4, 8, 2, 2}[f] }
