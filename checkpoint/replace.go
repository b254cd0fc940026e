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
)

// A temporary file's name leaves out its target's, so that a run which saves
// under a new name each time still finds its leftovers.
const tempFormat = ".gradfold-%016x.tmp"

var tempName = regexp.MustCompile(`^\.gradfold-[0-9a-f]{16}\.tmp$`)

// replace makes path hold what fill writes, or leaves it as it was.
func replace(path string, fill func(io.WriterAt) error) error {
	path, old, err := resolve(path)
	if err != nil {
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

// resolve follows links to the file to replace. old is nil if there is none.
func resolve(path string) (target string, old fs.FileInfo, err error) {
	old, err = statRegular(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, err // a loop of links ends here
	}
	link, err := os.Readlink(path)
	if err != nil {
		return path, old, nil
	}
	if !filepath.IsAbs(link) {
		dir, _ := filepath.Split(path)
		link = dir + link
	}
	return resolve(link)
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

// removeLeftovers does what it can: a file that stays is no reason not to save.
func removeLeftovers(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type().IsRegular() && tempName.MatchString(entry.Name()) {
			removeIfAbandoned(dir + entry.Name())
		}
	}
}
