// Package release has only tests: the promises that hold for the library as a
// whole rather than for one package.
package release
