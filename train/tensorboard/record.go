package tensorboard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
)

// An event file is a sequence of records in the TFRecord format: a length in 8
// little-endian bytes, its checksum, that many bytes of data, and their checksum.
const (
	lengthSize   = 8
	checksumSize = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum is the format's masked CRC-32C.
func checksum(data []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(data, castagnoli), -15) + 0xa282ead8
}

func appendRecord(b, data []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(len(data)))
	b = binary.LittleEndian.AppendUint32(b, checksum(b[len(b)-lengthSize:]))
	return binary.LittleEndian.AppendUint32(append(b, data...), checksum(data))
}

// readRecords gives use the data of each record. Like TensorBoard, it stops
// without an error at the first one that is cut short or damaged.
func readRecords(r io.Reader, use func(data []byte)) error {
	var record bytes.Buffer
	// read returns the next n bytes if their checksum follows. The buffer grows with
	// what is really there, whatever a length may claim.
	read := func(n uint64) (data []byte, ok bool, err error) {
		if n > math.MaxInt32 {
			return nil, false, nil
		}
		record.Reset()
		if _, err := io.CopyN(&record, r, int64(n)+checksumSize); errors.Is(err, io.EOF) {
			return nil, false, nil
		} else if err != nil {
			return nil, false, err
		}
		data = record.Bytes()[:n]
		return data, checksum(data) == binary.LittleEndian.Uint32(record.Bytes()[n:]), nil
	}
	for {
		length, ok, err := read(lengthSize)
		if !ok {
			return err
		}
		data, ok, err := read(binary.LittleEndian.Uint64(length))
		if !ok {
			return err
		}
		use(data)
	}
}
