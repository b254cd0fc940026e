package folder

import (
	"errors"

	"golang.org/x/sys/windows"
)

// lock opens a file that nobody else may open, and that Windows deletes however
// the process ends. A folder that cannot be written needs no lock.
func lock(path string) (unlock func(), err error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_WRITE, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	switch {
	case errors.Is(err, windows.ERROR_SHARING_VIOLATION):
		return nil, ErrBusy
	case err != nil:
		return func() {}, nil
	}
	return func() { _ = windows.CloseHandle(handle) }, nil
}
