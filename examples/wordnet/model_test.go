package main

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/nn"
)

func TestAGlossIsTheMeanOfItsWords(t *testing.T) {
	m, err := newBag(2, 1, false, 1)
	require.NoError(t, err)
	copy(m.table.Data(), []float32{1, 4})
	clear(m.weight.Data())
	m.weight.Data()[7] = 1

	// The first gloss has the mean 2, which is the logit of its category. The second has no known word.
	loss := m.loss(nn.NewTape(m.params), []sample{{7, []int{0, 1, 0}}, {0, nil}})
	assert.InDelta(t, (math.Log(44+math.Exp(2))-2+math.Log(45))/2, loss.Mean(), 1e-6)
}
