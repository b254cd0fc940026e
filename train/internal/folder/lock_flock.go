//go:build darwin || dragonfly || freebsd || linux || netbsd || openbsd

package folder

import (
	"errors"
	"os"
	"syscall"
)

// lock locks the folder itself, so there is no file to leave behind, and the
// kernel drops the lock however the process ends. On a file system that refuses
// locks the run goes on without one.
func lock(dir string) (unlock func(), err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if errors.Is(syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil, errors.Join(ErrBusy, folder.Close())
	}
	return func() {
		// A child process that is just starting shares the descriptor, so closing is not enough.
		_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_UN)
		_ = folder.Close()
	}, nil
}
