// This test wrote the folders beside it. It ran in the train package of commit
// d8230b9, together with scenarios_test.go, and with OUT set to this folder. Do not
// run it again: the files stand for what users of that release have on disk.
package train_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/train"
)

func TestGenerate(t *testing.T) {
	out := func(name string) string { return filepath.Join(os.Getenv("OUT"), name) }
	overflowing(out("diverged"), 5, 4).mustFit(t)
	validating(saving(out("best"), 0), 5, 4, 1, 6).mustFit(t)
	fineTuning(out("head"), 1, "head").mustFit(t)
	for _, processes := range []int{1, 2} {
		name := fmt.Sprint("processes", processes)
		stopped := withSkips(out(name), processes)
		stopped.rigs[0].on = stopAt(train.BatchDone, 16/processes)
		stopped.mustFit(t)
		unbroken := withSkips("", processes).mustFit(t)
		want := fmt.Sprintf("%x\n%s\n", unbroken.rigs[0].w, text(unbroken.summaries[0][1]))
		require.NoError(t, os.WriteFile(out(name+".txt"), []byte(want), 0o644))
	}
}
