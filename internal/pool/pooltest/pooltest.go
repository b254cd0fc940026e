// Package pooltest lets a test of worker counts prove that its work was shared.
package pooltest

import (
	"runtime"
	"testing"

	"github.com/gradfold/gradfold/internal/pool"
)

// RequireHelpers runs f, whose calls are capped at that many workers, or not capped
// if that is 0. The test fails unless a helper goroutine did some of the work, or
// with one worker, unless none did. Sharing is forced however few or busy the
// cores are, so the test must not run in parallel with others.
func RequireHelpers(t testing.TB, workers int, f func()) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(2, workers, runtime.GOMAXPROCS(0))))
	if helped := pool.CountHelped(f); (helped > 0) != (workers != 1) {
		t.Fatalf("with %d workers, helpers worked on %d jobs", workers, helped)
	}
}
