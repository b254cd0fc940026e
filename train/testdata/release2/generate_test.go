// This test wrote the folders beside it. It ran in the train package of commit
// c69cbca, together with scenarios2_test.go, and with OUT set to this folder. Do not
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
	out := func(name string, processes int) string {
		return filepath.Join(os.Getenv("OUT"), fmt.Sprintf(name, processes))
	}
	for _, processes := range []int{1, 2} {
		stopped, randoms := withEverything(out("stopped%d", processes), processes)
		stopped.rigs[0].on = stopAt(train.BatchDone, 17) // in an open window
		for _, random := range randoms {
			random.Seed(random.Uint64(), 7)
		}
		stopped.mustFit(t)
		require.Less(t, stopped.rigs[0].cfg.Plateau.Rate(1), 1.0)

		cut, _ := withEverything(out("cut%d", processes), processes)
		for _, r := range cut.rigs {
			r.cfg.MaxSteps = 7
		}
		cut.mustFit(t)

		unbroken, _ := withEverything("", processes)
		require.NoError(t, os.WriteFile(out("processes%d.txt", processes), []byte(outcome(unbroken.mustFit(t).rigs[0])), 0o644))
	}
}
