package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"sync"
)

// A temporary file's name leaves out its target's, so that a run which saves
// under a new name each time still finds its leftovers.
const tempFormat = ".gradfold-%016x.tmp"

var tempName = regexp.MustCompile(`^\.gradfold-[0-9a-f]{16}\.tmp$`)

// replace makes path hold what fill writes, or leaves it as it was. If path is a
// link, it is the link that is replaced.
func replace(path string, fill func(io.WriterAt) error) error {
	old, err := statRegular(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := checkKind(path, old); err != nil {
		return err
	}
	// Not filepath.Dir or Join, which would misread "link/../file".
	dir, _ := filepath.Split(path)
	if dir == "" {
		dir = "." + string(filepath.Separator)
	}
	if _, err := os.Stat(dir); err != nil {
		return fmt.Errorf("its folder: %w", err)
	}
	removeLeftovers(dir) // first, as they may be what fills the disk

	temp, err := createTemp(dir)
	if err != nil {
		return err
	}
	defer func() { // also when a part panics; after a commit both calls fail harmlessly
		_ = temp.Close()
		_ = os.Remove(temp.Name())
	}()
	if old != nil {
		_ = temp.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	if err := fill(temp); err != nil {
		return err
	}
	if err := temp.Sync(); err != nil {
		return err
	}
	return commit(temp, dir, path)
}

// createTemp does not use os.CreateTemp, whose files only their owner can read.
func createTemp(dir string) (*os.File, error) {
	for range 100 {
		file, err := os.OpenFile(dir+fmt.Sprintf(tempFormat, rand.Uint64()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return nil, err
		}
		if claim(file) {
			return file, nil
		}
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
	return nil, fmt.Errorf("another program keeps taking the temporary files in %q", dir)
}

// entriesPerSave is the most names of its folder that a save lists, on average.
const entriesPerSave = 32

// savesUntilListing holds an int for each folder that has more names than that.
var savesUntilListing sync.Map

// removeLeftovers does what it can: a file that stays is no reason not to save.
// A large folder is listed so seldom that a save's cost does not grow with it.
func removeLeftovers(dir string) {
	if left, ok := savesUntilListing.LoadAndDelete(dir); ok && left.(int) > 0 {
		savesUntilListing.Store(dir, left.(int)-1)
		return
	}
	entries, _ := os.ReadDir(dir)
	if len(entries) >= entriesPerSave {
		savesUntilListing.Store(dir, len(entries)/entriesPerSave)
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() && tempName.MatchString(entry.Name()) {
			removeIfAbandoned(dir + entry.Name())
		}
	}
}
