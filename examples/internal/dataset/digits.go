package dataset

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/csv"
	"fmt"
	"strconv"
)

//go:embed digits.csv.gz
var digitsCSV []byte

// digits holds out every fifth sample.
func digits() (*Set, error) {
	set := &Set{Name: "UCI handwritten digits", Pixels: 8 * 8, MaxPixel: 16}
	rows, err := readRows(digitsCSV, set.Pixels+1)
	if err != nil {
		return nil, fmt.Errorf("the embedded digits are damaged: %w", err)
	}
	for i, row := range rows {
		sample := Sample{Pixels: row[:set.Pixels], Label: int(row[set.Pixels])}
		if i%5 == 4 {
			set.Test = append(set.Test, sample)
		} else {
			set.Train = append(set.Train, sample)
		}
	}
	return set, nil
}

// readRows decodes a gzipped CSV table of numbers from 0 to 255.
func readRows(gzipped []byte, width int) ([][]byte, error) {
	text, err := gzip.NewReader(bytes.NewReader(gzipped))
	if err != nil {
		return nil, err
	}
	table := csv.NewReader(text)
	table.FieldsPerRecord = width
	records, err := table.ReadAll()
	if err != nil {
		return nil, err
	}
	rows := make([][]byte, len(records))
	for i, record := range records {
		rows[i] = make([]byte, width)
		for j, field := range record {
			n, err := strconv.ParseUint(field, 10, 8)
			if err != nil {
				return nil, err
			}
			rows[i][j] = byte(n)
		}
	}
	return rows, nil
}
