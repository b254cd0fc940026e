// Package memtest has memory for tests of code that must stay inside its slices.
package memtest
