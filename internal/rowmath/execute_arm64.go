//go:build !purego

package rowmath

import "github.com/gradfold/gradfold/internal/kernels"

func (c *call) execute(routine int) {
	if kernels.Active() == kernels.NEON {
		c.executeNEON(routine)
	} else {
		c.executeGeneric(routine)
	}
}
