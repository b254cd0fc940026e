package folder

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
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
	scores   Scores          // nil if there is no sound file
	inferred bool            // the file has no scores of its own
	tensors  map[string]bool // its names, or nil if this run wrote it
}

// Candidate is a model that may replace the best file.
type Candidate struct {
	Scores Scores
	Params []string // the names of its parameters
	Beats  func(Scores) bool

	// WithParts calls save with the parts that the file is to hold.
	WithParts func(save func(...state.Part) error) error
}

func (f *Folder) bestPath() string { return filepath.Join(f.dir, bestName) }

// OfferBest makes c the best file if there is none, if c beats it, or if it lacks
// a parameter of c and so would not load. It then returns the file's path.
func (f *Folder) OfferBest(c Candidate) (path string, err error) {
	if err := f.beginWrite(); err != nil {
		return "", err
	}
	if f.best.tensors != nil && slices.ContainsFunc(c.Params, func(name string) bool { return !f.best.tensors[name] }) {
		if err := f.setBestAside(); err != nil {
			return "", err
		}
	}
	path = f.bestPath()
	if _, err := os.Stat(path); err == nil && f.best.scores != nil && !c.Beats(f.best.scores) {
		return "", nil
	}
	if err := c.WithParts(func(parts ...state.Part) error {
		return checkpoint.Save(path, append([]state.Part{c.Scores.tag(scoresTag)}, parts...)...)
	}); err != nil {
		return "", err
	}
	f.best = &bestFile{scores: c.Scores}
	return path, nil
}

// setBestAside renames the best file of another model, if there is one.
func (f *Folder) setBestAside() error {
	aside := func(n int64) string { return filepath.Join(f.dir, fmt.Sprintf("earlier-best-%d.safetensors", n)) }
	if err := ignoreNotExist(os.Rename(f.bestPath(), aside(firstFree(1, aside)))); err != nil {
		return err
	}
	f.best = new(bestFile)
	return nil
}

// readBest sets f.best, unless that is done.
func (f *Folder) readBest() error {
	if f.best != nil {
		return nil
	}
	if err := checkpoint.Load(f.bestPath()); errors.Is(err, fs.ErrNotExist) || errors.Is(err, checkpoint.ErrCorrupt) {
		f.best = new(bestFile)
		return nil
	} else if err != nil {
		return err
	}
	file, err := safetensors.Open(f.bestPath())
	if err != nil {
		return err
	}
	defer file.Close()
	f.best = &bestFile{scores: parseScores(file.Header, scoresTag), tensors: map[string]bool{}}
	for _, t := range file.Tensors {
		f.best.tensors[t.Name] = true
	}
	for i := len(f.files) - 1; i >= 0 && f.best.scores == nil; i-- {
		f.best.scores = bestScoresOf(f.files[i])
		f.best.inferred = f.best.scores != nil
	}
	return nil
}

// The first release wrote no scores in the best file. Its loss is then the one
// that the newest checkpoint records. Pruning would lose that, so each new
// checkpoint passes it on under inferredTag until the best file is replaced.
const (
	inferredTag    = "gradfold.best.inferred_scores"
	bestLossTensor = "gradfold.trainer.best_loss"
)

func (b *bestFile) inferredLoss() []state.Part {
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
