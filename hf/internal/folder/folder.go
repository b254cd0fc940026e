// Package folder finds a pretrained model's files, and reads the small ones. It never uses the network.
package folder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ConfigLimit is the most bytes that a file of settings may have. Published ones have a few thousand,
// or a few million if they list many labels or added tokens.
const ConfigLimit = 16 << 20

// Folder holds the files of one model.
type Folder struct {
	Dir  string // an absolute path
	Name string // the model's name on the hub if the folder was found in the cache, and otherwise empty
}

// Find returns the folder at a path or, if nothing is there, that of the model with this name in Hugging
// Face's cache. If there is neither, the error matches fs.ErrNotExist.
func Find(folderOrName string) (Folder, error) {
	info, err := os.Stat(folderOrName)
	switch {
	case errors.Is(err, fs.ErrNotExist) && isName(folderOrName):
		return findCached(folderOrName)
	case err != nil:
		return Folder{}, fmt.Errorf("no model folder: %w", err)
	case !info.IsDir():
		return Folder{}, fmt.Errorf("%s is a file; give the folder that holds the model's files", folderOrName)
	}
	dir, err := filepath.Abs(folderOrName)
	return Folder{Dir: dir}, err
}

// Path returns the path of a file, whose name has slashes between its parts.
func (f Folder) Path(name string) string { return filepath.Join(f.Dir, filepath.FromSlash(name)) }

// Has reports whether the folder has an entry of this name. A link that leads nowhere counts, so that
// reading it is an error, and the settings that it held are not dropped in silence.
func (f Folder) Has(name string) bool {
	_, err := os.Lstat(f.Path(name))
	return err == nil
}

// Missing returns the error for a file that is needed and is not there. It matches fs.ErrNotExist.
func (f Folder) Missing(name string) error {
	if f.Name == "" {
		return fmt.Errorf("%s: %w", f.Path(name), fs.ErrNotExist)
	}
	return fmt.Errorf("%s: %w; download it with: %s", f.Path(name), fs.ErrNotExist, downloadCommand(f.Name))
}

// ReadText returns a file of at most limit bytes, without its byte order mark. Its errors name the file.
func (f Folder) ReadText(name string, limit int64) ([]byte, error) {
	path := f.Path(name)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, f.Missing(name)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", path, info.Size(), limit)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(transform.NewReader(io.LimitReader(file, limit), unicode.BOMOverride(transform.Nop)))
}

// ReadJSON decodes a file of at most limit bytes, as json.Unmarshal does. Its errors name the file.
func (f Folder) ReadJSON(name string, limit int64, into any) error {
	text, err := f.ReadText(name, limit)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", f.Path(name), err)
	}
	return nil
}
