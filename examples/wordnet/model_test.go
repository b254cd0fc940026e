package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/examples/internal/gradcheck"
)

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	for _, dense := range []bool{false, true} {
		t.Run(fmt.Sprint("dense=", dense), func(t *testing.T) {
			ps, bags, err := newBags(1, 5, 3, dense, 1)
			require.NoError(t, err)
			// Row 0 repeats within a gloss and row 3 across two, row 2 is unused, and
			// one gloss has no known word.
			gradcheck.Run(t, ps, bags[0], []sample{{44, []int{0, 3, 0}}, {7, []int{3, 1, 4}}, {0, nil}})
		})
	}
}
