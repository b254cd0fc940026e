package dataset

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	fashionSide   = 28
	fashionPixels = fashionSide * fashionSide

	fashionSource = `Get Fashion-MNIST's four files from https://github.com/zalandoresearch/fashion-mnist,
or install Debian's dataset-fashion-mnist and pass -data /usr/share/datasets/fashion-mnist`
)

func fashion(dir string) (*Set, error) {
	set := &Set{Name: "Fashion-MNIST", Pixels: fashionPixels, MaxPixel: 255}
	var err error
	set.Train, err = readPart(dir, "train")
	if err == nil {
		set.Test, err = readPart(dir, "t10k")
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, fashionSource)
	}
	return set, nil
}

// readPart pairs the images of "train" or "t10k" with their labels.
func readPart(dir, part string) ([]Sample, error) {
	pixels, imagePath, err := readFile(dir, part+"-images-idx3-ubyte", fashionSide, fashionSide)
	if err != nil {
		return nil, err
	}
	labels, labelPath, err := readFile(dir, part+"-labels-idx1-ubyte")
	if err != nil {
		return nil, err
	}
	if images := len(pixels) / fashionPixels; images != len(labels) {
		return nil, fmt.Errorf("%s has %d images, but %s has %d labels", imagePath, images, labelPath, len(labels))
	}
	samples := make([]Sample, len(labels))
	for i, label := range labels {
		if label >= Classes {
			return nil, fmt.Errorf("%s is damaged: label number %d is %d, and labels go from 0 to %d", labelPath, i+1, label, Classes-1)
		}
		samples[i] = Sample{Pixels: pixels[i*fashionPixels:][:fashionPixels], Label: int(label)}
	}
	return samples, nil
}

// readFile reads an IDX file under any of the names that it goes by. Some
// copies have a dot before "idx".
func readFile(dir, name string, shape ...int) (data []byte, path string, err error) {
	for _, spelling := range []string{name + ".gz", name, strings.Replace(name, "-idx", ".idx", 1)} {
		path = filepath.Join(dir, spelling)
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, "", err
		}
		data, err = readIDX(file, shape...)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, "", fmt.Errorf("%s is damaged: %w", path, err)
		}
		return data, path, nil
	}
	return nil, "", fmt.Errorf("%s is missing, with or without .gz", filepath.Join(dir, name))
}
