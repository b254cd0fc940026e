// Package release1 works out what the first release's files do not say.
package release1

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/snapshot"
)

// Frozen returns those of the parameters that were outside the optimizer when the
// file in r was saved. Such a parameter has no update rule, while some other has.
func Frozen(r *state.Registry, params []string) []string {
	frozen := slices.DeleteFunc(slices.Clone(params), func(name string) bool { return r.Has("state." + name + ".rule") })
	if len(frozen) == len(params) {
		return nil
	}
	return frozen
}

const (
	inferredTag    = "gradfold.best.inferred_scores"
	bestLossTensor = "gradfold.trainer.best_loss"
)

// BestScores returns the scores of a best file that holds none, in the form of its
// tag: the loss that the newest of the checkpoints records. Pruning would lose that,
// so each new checkpoint must hold the part that is returned, until the best file is
// replaced. The part is nil if no checkpoint says.
func BestScores(oldestFirst []string) (string, state.Part) {
	for _, path := range slices.Backward(oldestFirst) {
		if scores := recordedIn(path); scores != "" {
			return scores, snapshot.Tag(inferredTag, scores)
		}
	}
	return "", nil
}

// recordedIn skips the checksum, because a file that is damaged elsewhere still
// knows better than an older one.
func recordedIn(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := safetensors.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	if scores := file.Metadata[snapshot.TagPrefix+inferredTag]; scores != "" {
		return scores
	}
	for _, t := range file.Tensors {
		var value [8]byte
		if t.Name != bestLossTensor || t.Dtype != safetensors.F64 {
			continue
		}
		if _, err := file.Data.ReadAt(value[:], t.Begin); err == nil {
			return fmt.Sprintf(`{"":"%g"}`, math.Float64frombits(binary.LittleEndian.Uint64(value[:])))
		}
	}
	return ""
}
