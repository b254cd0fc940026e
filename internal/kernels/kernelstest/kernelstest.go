// Package kernelstest is for tests of code that runs on the kernels.
package kernelstest

import (
	"testing"

	"github.com/gradfold/gradfold/internal/kernels"
)

// Each runs f as a subtest for each supported instruction set. The test must
// not be parallel.
func Each(t *testing.T, f func(t *testing.T)) {
	t.Helper()
	for _, set := range kernels.Supported() {
		t.Run(set.String(), func(t *testing.T) {
			defer kernels.Use(set)()
			f(t)
		})
	}
}

// NoAllocs fails if f allocates once it is warm.
func NoAllocs(t *testing.T, f func()) {
	t.Helper()
	for range 3 {
		f()
	}
	if n := testing.AllocsPerRun(50, f); n != 0 {
		t.Errorf("a warm call allocates %v times", n)
	}
}
