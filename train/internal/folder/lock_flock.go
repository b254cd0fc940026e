//go:build darwin || dragonfly || freebsd || linux || netbsd || openbsd

package folder

import (
	"errors"
	"os"
	"syscall"
)

// lock locks a regular file, because NFS and Lustre lock a folder on one machine
// only. The kernel drops the lock however the process ends. In a folder that cannot
// be written, or on a file system that refuses locks, the run goes on without one.
func lock(path string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		file, err = os.Open(path) // It may be another user's.
	}
	if err != nil {
		return func() {}, nil
	}
	if errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil, errors.Join(ErrBusy, file.Close())
	}
	if wasRemoved(file) { // by a run that ended between the open and the lock
		_ = file.Close()
		return lock(path)
	}
	return func() {
		if !wasRemoved(file) {
			_ = os.Remove(path)
		}
		// A child process that is just starting shares the descriptor, so closing is not enough.
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		_ = file.Close()
	}, nil
}

// wasRemoved reports whether the file's name no longer leads to it.
func wasRemoved(file *os.File) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(file.Name())
	return err != nil || !os.SameFile(opened, named)
}
