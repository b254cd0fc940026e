package folder

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/snapshot"
)

// The best file carries the scores that it earned, so the folder needs no help
// from the run to tell a better model from a worse one. A run's own record would
// not do: it may have been rolled back, or copied from another folder.
const (
	bestName  = "best.safetensors"
	scoresTag = "gradfold.best.scores"
)

// Scores is the result of a validation: each metric by its name, and the loss
// under the empty name.
type Scores map[string]float64

// bestFile is what is known of the best file.
type bestFile struct {
	scores   Scores // nil if there is no sound file
	inferred bool   // the file has no scores of its own
}

// OfferBest replaces the best file if there is none, or if better says so of the
// scores of the one there is. It then calls withParts, which must call save with
// the parts that the file is to hold.
func (f *Folder) OfferBest(scores Scores, better func(than Scores) bool, withParts func(save func(...state.Part) error) error) error {
	path := filepath.Join(f.dir, bestName)
	if _, err := os.Stat(path); err == nil && f.best.scores != nil && !better(f.best.scores) {
		return nil
	}
	if err := os.MkdirAll(f.dir, 0o777); err != nil {
		return err
	}
	return withParts(func(parts ...state.Part) error {
		err := checkpoint.Save(path, append([]state.Part{scores.tag(scoresTag)}, parts...)...)
		if err == nil {
			f.best = bestFile{scores: scores}
		}
		return err
	})
}

func (f *Folder) readBest(runsBestLoss float64) (bestFile, error) {
	path := filepath.Join(f.dir, bestName)
	if err := checkpoint.Load(path); errors.Is(err, fs.ErrNotExist) || errors.Is(err, checkpoint.ErrCorrupt) {
		return bestFile{}, nil
	} else if err != nil {
		return bestFile{}, err
	}
	file, err := safetensors.Open(path)
	if err != nil {
		return bestFile{}, err
	}
	defer file.Close()
	if scores := parseScores(file.Header, scoresTag); scores != nil {
		return bestFile{scores: scores}, nil
	}
	checkpoints, err := f.list()
	for _, c := range checkpoints {
		if scores := bestScoresOf(c.path); scores != nil {
			return bestFile{scores, true}, nil
		}
	}
	return bestFile{Scores{"": runsBestLoss}, true}, err
}

// The first release wrote no scores in the best file. Its loss is then the one
// that the newest checkpoint records. Pruning would lose that, so each new
// checkpoint passes it on under inferredTag until the best file is replaced.
const (
	inferredTag    = "gradfold.best.inferred_scores"
	bestLossTensor = "gradfold.trainer.best_loss"
)

func (b bestFile) inferredLoss() []state.Part {
	if !b.inferred {
		return nil
	}
	return []state.Part{b.scores.tag(inferredTag)}
}

// bestScoresOf returns what a checkpoint records of the best file, or nil. It
// skips the checksum, because a file that is damaged elsewhere still knows better
// than an older one.
func bestScoresOf(path string) Scores {
	if checkRegular(path) != nil {
		return nil
	}
	file, err := safetensors.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	if scores := parseScores(file.Header, inferredTag); scores != nil {
		return scores
	}
	for _, t := range file.Tensors {
		var value [8]byte
		if t.Name != bestLossTensor || t.Dtype != safetensors.F64 {
			continue
		}
		if _, err := file.Data.ReadAt(value[:], t.Begin); err == nil {
			return Scores{"": math.Float64frombits(binary.LittleEndian.Uint64(value[:]))}
		}
	}
	return nil
}

// tag stores s as a JSON object. The numbers are strings, since they may be NaN.
func (s Scores) tag(name string) state.Part {
	texts := map[string]string{}
	for metric, value := range s {
		texts[metric] = strconv.FormatFloat(value, 'g', -1, 64)
	}
	encoded, _ := json.Marshal(texts) // cannot fail for strings
	return &snapshot.Snapshot{Tags: map[string]string{name: string(encoded)}}
}

// parseScores returns nil unless h has sound scores under the tag.
func parseScores(h safetensors.Header, tag string) Scores {
	var texts map[string]string
	if json.Unmarshal([]byte(h.Metadata[snapshot.TagPrefix+tag]), &texts) != nil {
		return nil
	}
	scores := Scores{}
	for metric, text := range texts {
		var err error
		if scores[metric], err = strconv.ParseFloat(text, 64); err != nil {
			return nil
		}
	}
	return scores
}
