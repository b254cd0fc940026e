//go:build !(darwin || dragonfly || freebsd || linux || netbsd || openbsd || windows)

package folder

// lock does nothing on a system without a lock that ends with its process.
func lock(string) (unlock func(), err error) { return func() {}, nil }
