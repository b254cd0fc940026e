package folder

import (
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
	"github.com/gradfold/gradfold/train/internal/release1"
	"github.com/gradfold/gradfold/train/internal/snapshot"
)

// The best file carries the scores that it earned, so the folder needs no help
// from the run to tell a better model from a worse one. A run's own record would
// not do: it may have been rolled back, or copied from another folder.
const (
	bestName  = "best.safetensors"
	scoresTag = "gradfold.best.scores"
	dataTag   = "gradfold.best.data"
)

// Scores is the result of a validation: each metric by its name, and the loss
// under the empty name.
type Scores map[string]float64

// Data is what can be known of the data behind some Scores. Files hold it as JSON.
type Data struct {
	Loaders string  // the layouts, by rank
	Weight  float64 // of all batches, or 0 if it is unknown
}

// Differs reports whether scores on the two cannot be compared. Neither field shows that
// alone: the same data may be cut into other batches, and a loader may mask other
// tokens in each epoch.
func (d Data) Differs(other Data) bool {
	return d.Loaders != other.Loaders && min(d.Weight, other.Weight) > 0 && math.Abs(d.Weight-other.Weight) > 1e-9*d.Weight
}

// bestFile is what is known of the best file.
type bestFile struct {
	scores   Scores // nil if there is no sound file
	data     Data
	inferred state.Part      // for each checkpoint to hold, if the file has no scores of its own
	tensors  map[string]bool // its names, or nil if this run wrote it
}

// Candidate is a model that may replace the best file.
type Candidate struct {
	Scores Scores
	Data   Data
	Params []string // the names of its parameters
	Beats  func(Scores) bool

	// WithParts calls save with the parts that the file is to hold.
	WithParts func(save func(...state.Part) error) error
}

func (f *Folder) bestPath() string { return filepath.Join(f.dir, bestName) }

// OfferBest makes c the best file if there is none, if c beats it, if it was scored
// on other data, or if it lacks a parameter of c and so would not load. It then returns the file's path.
func (f *Folder) OfferBest(c Candidate) (path string, err error) {
	if err := f.beginWrite(); err != nil {
		return "", err
	}
	if c.Data.Differs(f.best.data) || f.best.tensors != nil && slices.ContainsFunc(c.Params, func(name string) bool { return !f.best.tensors[name] }) {
		if err := f.setBestAside(); err != nil {
			return "", err
		}
	}
	path = f.bestPath()
	if _, err := os.Stat(path); err == nil && f.best.scores != nil && !c.Beats(f.best.scores) {
		return "", nil
	}
	data, _ := json.Marshal(c.Data) // It cannot fail for a finite weight.
	if err := c.WithParts(func(parts ...state.Part) error {
		return checkpoint.Save(path, append([]state.Part{snapshot.Tag(scoresTag, c.Scores.Text()), snapshot.Tag(dataTag, string(data))}, parts...)...)
	}); err != nil {
		return "", err
	}
	f.best = &bestFile{scores: c.Scores, data: c.Data}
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
	f.best = &bestFile{scores: ParseScores(file.Metadata[snapshot.TagPrefix+scoresTag]), tensors: map[string]bool{}}
	_ = json.Unmarshal([]byte(file.Metadata[snapshot.TagPrefix+dataTag]), &f.best.data) // Released files do not say.
	for _, t := range file.Tensors {
		f.best.tensors[t.Name] = true
	}
	if f.best.scores == nil {
		var text string
		text, f.best.inferred = release1.BestScores(f.files)
		f.best.scores = ParseScores(text)
	}
	return nil
}

// Text returns s as a JSON object. The numbers are strings, since they may be NaN.
func (s Scores) Text() string {
	texts := map[string]string{}
	for metric, value := range s {
		texts[metric] = strconv.FormatFloat(value, 'g', -1, 64)
	}
	encoded, _ := json.Marshal(texts) // cannot fail for strings
	return string(encoded)
}

// ParseScores returns nil unless encoded holds sound scores.
func ParseScores(encoded string) Scores {
	var texts map[string]string
	if json.Unmarshal([]byte(encoded), &texts) != nil {
		return nil
	}
	scores := Scores{}
	for metric, text := range texts {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil
		}
		scores[metric] = value
	}
	return scores
}
