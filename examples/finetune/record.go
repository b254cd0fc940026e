package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const recordName = "run.json"

// A record says which run a folder belongs to, so that only the same run goes on in it.
type record struct {
	Identity identity
	Date     time.Time // the day that a chat template takes for today, on whichever day the run goes on
	Before   string    // the validation's result before training
}

// An identity is all that a run's result follows from. Data and Model are hashes.
type identity struct {
	Data, Model string
	Settings    settings
}

// readRecord returns the record in dir, or a new one if dir holds nothing that a run would overwrite.
func readRecord(dir string) (*record, error) {
	path := filepath.Join(dir, recordName)
	r := &record{Date: time.Now()}
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, r)
	}
	if err == nil {
		return r, nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	for _, name := range []string{"config.json", "adapter_config.json", "model.safetensors", "tokenizer.json", "checkpoints"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return nil, fmt.Errorf("%s already holds %s, which is not from this run; give -out a new folder", dir, name)
		}
	}
	return r, nil
}

// claim gives a new record to the run, and checks that an old one is the run's own.
func (r *record) claim(dir string, run identity) error {
	other := ""
	switch was := r.Identity; {
	case was == identity{} || was == run:
		r.Identity = run
		return nil
	case was.Data != run.Data && was.Settings.Length == run.Settings.Length:
		other = "other data, or another model's tokens"
	case was.Settings != run.Settings:
		other = fmt.Sprintf("the settings %+v", was.Settings)
	default:
		other = "another model"
	}
	return fmt.Errorf("%s holds a run with %s; give -out a new folder", dir, other)
}

func (r *record) write(dir string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	path := filepath.Join(dir, recordName)
	if err := os.WriteFile(path+".new", text, 0o666); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// identify hashes what was read and not the files, so they may be moved, or saved again with other line ends.
func identify[E any](t *tuning, examples, valid []E) (identity, error) {
	data, model := sha256.New(), sha256.New()
	encoder := json.NewEncoder(data)
	err := errors.Join(encoder.Encode(t.model.Labels()), encoder.Encode(valid))
	for _, example := range examples {
		err = errors.Join(err, encoder.Encode(example))
	}
	// Under adapters these are not the model's own weights. The checkpoints then refuse another base by themselves.
	for p := range t.model.Params().All() {
		err = errors.Join(err, binary.Write(model, binary.LittleEndian, p.Data()))
	}
	return identity{fmt.Sprintf("%x", data.Sum(nil)), fmt.Sprintf("%x", model.Sum(nil)), t.settings}, err
}
