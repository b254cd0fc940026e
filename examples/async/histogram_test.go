package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHistogramBinsDoubleAndShowEvenOneUpdate(t *testing.T) {
	want := "        0       0\n" +
		"        1     100 " + strings.Repeat("█", 25) + "\n" +
		"      2–3     200 " + strings.Repeat("█", 50) + "\n" +
		"      4–7       0\n" +
		"     8–15       1 █\n"
	assert.Equal(t, want, histogram(append([]int{0, 100, 150, 50, 0, 0, 0, 0, 1}, make([]int, 20)...)))
	assert.Empty(t, histogram(nil))
}
