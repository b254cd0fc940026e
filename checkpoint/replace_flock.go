//go:build darwin || dragonfly || freebsd || linux || netbsd || openbsd

package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// A saver holds a lock on its temporary file until it has renamed it. The
// kernel drops the lock however the process ends, so a file that can be locked
// is a leftover.

// claim locks a new temporary file. It is false if another saver took the file
// for a leftover in the moment before the lock. On a file system without locks
// it is true, and there nothing is taken for a leftover.
func claim(file *os.File) bool {
	if errors.Is(tryLock(file, syscall.LOCK_EX), syscall.EWOULDBLOCK) {
		return false
	}
	_, err := os.Lstat(file.Name())
	return !errors.Is(err, fs.ErrNotExist)
}

func removeIfAbandoned(path string) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	// A shared lock, as NFS gives an exclusive one only to a writer.
	if tryLock(file, syscall.LOCK_SH) == nil {
		_ = os.Remove(path)
	}
	_ = file.Close()
}

func tryLock(file *os.File, how int) error {
	return syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
}

// commit renames a synced file to path, and makes the rename durable.
func commit(temp *os.File, dir, path string) error {
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	if err := errors.Join(temp.Close(), syncDir(dir)); err != nil {
		return fmt.Errorf("the new file is in place, but may not survive a power cut: %w", err)
	}
	return nil
}

func syncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	err = folder.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // this file system cannot sync a folder
	}
	return errors.Join(err, folder.Close())
}
