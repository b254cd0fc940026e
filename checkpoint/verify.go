package checkpoint

import (
	"fmt"
	"strconv"

	"github.com/gradfold/gradfold/internal/safetensors"
)

func isOurs(h safetensors.Header) bool {
	_, hasVersion := h.Metadata[versionKey]
	_, hasChecksum := h.Metadata[checksumKey]
	return hasVersion || hasChecksum
}

// verify checks a file of ours, and returns the CRC-32 of each tensor. The
// version is believed only once the checksum has vouched for it.
func verify(file *safetensors.Reader) ([]uint32, error) {
	sums, err := sumTensors(file)
	if err != nil {
		return nil, err
	}
	if stored, actual := file.Metadata[checksumKey], checksum(file.Header, sums); stored != actual {
		return nil, fmt.Errorf("%w: it has changed since it was saved: its checksum is %q, and %s says %.40q",
			ErrCorrupt, actual, checksumKey, stored)
	}
	switch v, err := strconv.ParseUint(file.Metadata[versionKey], 10, 64); {
	case err != nil || v == 0:
		return nil, fmt.Errorf("%w: %s is %.40q", ErrCorrupt, versionKey, file.Metadata[versionKey])
	case v > version:
		return nil, fmt.Errorf("%w: it has format %d, and this release of gradfold reads up to %d", ErrVersion, v, version)
	}
	return sums, nil
}

func sumTensors(file *safetensors.Reader) (sums []uint32, err error) {
	buffer := make([]byte, min(file.Data.Size(), piecesInFlight*pieceSize))
	sums = make([]uint32, len(file.Tensors))
	for i, t := range file.Tensors {
		if sums[i], err = readSummed(file.Data, buffer, t.Begin, t.Len()); err != nil {
			return nil, err
		}
	}
	return sums, nil
}
