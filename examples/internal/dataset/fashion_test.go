package dataset

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fashionFiles is a data set of three images, each filled with one value.
func fashionFiles() map[string][]byte {
	image := func(value byte) []byte { return bytes.Repeat([]byte{value}, 784) }
	return map[string][]byte{
		"train-images-idx3-ubyte": idx(append(image(10), image(20)...), 2, 28, 28),
		"train-labels-idx1-ubyte": idx([]byte{9, 0}, 2),
		"t10k-images-idx3-ubyte":  idx(image(30), 1, 28, 28),
		"t10k-labels-idx1-ubyte":  idx([]byte{4}, 1),
	}
}

func TestFashionLoadsHoweverItWasUnpacked(t *testing.T) {
	for form, store := range map[string]func(name string, data []byte) (string, []byte){
		"plain":              func(n string, d []byte) (string, []byte) { return n, d },
		"gzipped":            func(n string, d []byte) (string, []byte) { return n + ".gz", gzipped(t, d) },
		"plain, named .gz":   func(n string, d []byte) (string, []byte) { return n + ".gz", d },
		"gzipped, no suffix": func(n string, d []byte) (string, []byte) { return n, gzipped(t, d) },
		"dot before idx":     func(n string, d []byte) (string, []byte) { return strings.Replace(n, "-idx", ".idx", 1), d },
	} {
		t.Run(form, func(t *testing.T) {
			dir := t.TempDir()
			for name, data := range fashionFiles() {
				name, data = store(name, data)
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
			}
			set, err := Load(dir)
			require.NoError(t, err)
			require.Equal(t, []int{9, 0}, labelsOf(set.Train))
			require.Equal(t, []int{4}, labelsOf(set.Test))
			assert.Equal(t, bytes.Repeat([]byte{20}, 784), set.Train[1].Pixels)
			assert.Equal(t, bytes.Repeat([]byte{30}, 784), set.Test[0].Pixels)
		})
	}
}

func TestABadFileIsNamedWithItsFaultAndWhereToGetIt(t *testing.T) {
	const images, labels = "t10k-images-idx3-ubyte", "train-labels-idx1-ubyte"
	for _, c := range []struct {
		name    string
		content []byte // nil for no file
		want    string
	}{
		{labels, nil, "is missing"},
		{labels, []byte{}, "after 0 of 8 bytes of header"},
		{labels, idx([]byte{1}, 2), "after 1 of 2 bytes of data"},
		{labels, idx([]byte{1, 2, 3}, 2), "goes on after the 2 bytes"},
		{labels, idx([]byte{1, 10}, 2), "label number 2 is 10"},
		{labels, idx([]byte{1, 2, 3}, 3), "has 2 images, but"},
		{labels, idx(nil, 0), "no items"},
		{images, []byte("<!DOCTYPE html><html>"), `starts with "<!DOCTYPE html>`},
		{images, idx([]byte{1}, 1), "should start with"},
		{images, idx(make([]byte, 28*32), 1, 28, 32), "one side is 32"},
		{images, idx(nil, 1<<32-1, 28, 28), "the limit is"},
	} {
		t.Run(c.want, func(t *testing.T) {
			dir, files := t.TempDir(), fashionFiles()
			files[c.name] = c.content
			for name, data := range files {
				if data != nil {
					require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
				}
			}
			_, err := Load(dir)
			assert.ErrorContains(t, err, filepath.Join(dir, c.name))
			assert.ErrorContains(t, err, c.want)
			assert.ErrorContains(t, err, "github.com/zalandoresearch/fashion-mnist")
		})
	}
}
