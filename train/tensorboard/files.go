package tensorboard

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const namePrefix = "events.out.tfevents."

// eventFiles returns the names in the order in which TensorBoard reads them.
func eventFiles(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), namePrefix) && entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// createFile makes an event file that sorts after the earlier ones, even if they
// are from the same second or the clock has been put back.
func createFile(dir string, earlier []string) (*os.File, error) {
	seconds := time.Now().Unix()
	for _, name := range earlier {
		var theirs int64
		if _, err := fmt.Sscanf(name, namePrefix+"%d", &theirs); err == nil {
			seconds = max(seconds, theirs+1)
		}
	}
	for ; ; seconds++ {
		path := filepath.Join(dir, fmt.Sprintf("%s%010d.gradfold", namePrefix, seconds))
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
}

// history is what the event files show around the step that a run goes on from.
type history struct {
	step      int
	values    map[string][]byte // the points at step, by tag
	later     bool              // there are points after it
	restarted bool              // there is a restart
}

func readHistory(dir string, step int) (history, error) {
	h := history{step: step, values: map[string][]byte{}}
	names, err := eventFiles(dir)
	for _, name := range names {
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return h, err
		}
		err = readRecords(bufio.NewReader(file), h.add)
		if err := errors.Join(err, file.Close()); err != nil {
			return h, err
		}
	}
	return h, err
}

func (h *history) add(event []byte) {
	at, restart, values := decodeEvent(event)
	switch step := int64(h.step); {
	case restart:
		h.restarted = true
		h.later = h.later && at > step+1
		if at <= step {
			clear(h.values)
		}
	case at == step:
		maps.Copy(h.values, values)
	case at > step && len(values) > 0:
		h.later = true
	}
}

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
	// read returns the next n bytes if their checksum follows. It allocates for what is
	// really there, whatever a length may claim.
	read := func(n uint64) (data []byte, ok bool, err error) {
		data, err = io.ReadAll(io.LimitReader(r, int64(min(n, math.MaxInt32))+checksumSize))
		if err != nil || len(data) < checksumSize || uint64(len(data)-checksumSize) != n {
			return nil, false, err
		}
		return data[:n], checksum(data[:n]) == binary.LittleEndian.Uint32(data[n:]), nil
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
