package mem

import "unsafe"

// Untyped is a slice whose element type only its owner knows. It lets code that is
// not generic, and so is compiled only once, hold a slice for code that is.
type Untyped struct {
	First    unsafe.Pointer
	Len, Cap int // in elements
}

// Erase forgets the type of a slice.
func Erase[E any](data []E) Untyped { return *(*Untyped)(unsafe.Pointer(&data)) }

// Typed is the inverse of Erase, for any E with the layout of the erased type.
func Typed[E any](u Untyped) []E { return *(*[]E)(unsafe.Pointer(&u)) }
