//go:build !(darwin || dragonfly || freebsd || linux || netbsd || openbsd)

package checkpoint

import (
	"os"
	"time"
)

// Without flock, a leftover is known by its age. Windows also refuses to
// remove a file that a live saver has open, however slow that saver is.
const abandonedAfter = 10 * time.Minute

func claim(*os.File) bool { return true }

func removeIfAbandoned(path string) {
	if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()) > abandonedAfter {
		_ = os.Remove(path)
	}
}

// commit renames a synced file to path. Windows can neither rename an open
// file nor sync a folder.
func commit(temp *os.File, _, path string) error {
	if err := temp.Close(); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
