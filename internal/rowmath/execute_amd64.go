//go:build !purego

package rowmath

import "github.com/gradfold/gradfold/internal/kernels"

func (c *call) execute(routine int) {
	switch kernels.Active() {
	case kernels.AVX512:
		c.executeAVX512(routine)
	case kernels.AVX2:
		c.executeAVX2(routine)
	default:
		c.executeGeneric(routine)
	}
}
