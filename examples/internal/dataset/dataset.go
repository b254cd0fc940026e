// Package dataset reads the labelled images that the examples train on: the UCI
// handwritten digits, which are embedded (see NOTICE), and Fashion-MNIST.
package dataset

import (
	"fmt"
	"hash/crc32"
	"slices"
)

// Classes is the number of labels in both data sets.
const Classes = 10

// Sample is one image, row by row, and its label. Pixels stay bytes until a
// batch needs them, which keeps Fashion-MNIST at 55 MB rather than 220.
type Sample struct {
	_      [0]func()
	Pixels []byte
	Label  int
}

// Set is a data set, split for training and testing.
type Set struct {
	_           [0]func()
	Name        string
	Pixels      int  // in each image
	MaxPixel    byte // the value of a fully inked pixel
	Train, Test []Sample
}

// Checksum tells one data set from another.
func (s *Set) Checksum() string {
	var sum uint32
	for _, sample := range slices.Concat(s.Train, s.Test) {
		sum = crc32.Update(sum, crc32.IEEETable, sample.Pixels)
		sum = crc32.Update(sum, crc32.IEEETable, []byte{byte(sample.Label)})
	}
	return fmt.Sprintf("%08x", sum)
}

// Load reads Fashion-MNIST from dir, or the digits if dir is empty.
func Load(dir string) (*Set, error) {
	if dir == "" {
		return digits()
	}
	return fashion(dir)
}
