package workload

import "math/rand/v2"

// The sparse workload is an embedding table. Its window is MicroBatches
// gradients of BatchRows rows each, averaged and applied by Adam with no clip
// and no decay.
const (
	TableRows  = 1_000_000
	TableWidth = 64
	BatchRows  = 4096

	// TableWindows different windows follow each other in a cycle, so that
	// rare rows have left the cache when they come up again, as in training.
	TableWindows = 16

	// TableEps is too small to matter, because PyTorch's SparseAdam adds its
	// epsilon before the bias correction and Adam adds it after.
	TableEps = 1e-12

	zipfExponent = 1.1
)

// Table holds the row gradients of an embedding table.
type Table struct {
	Rows   int
	Index  [TableWindows][MicroBatches][]int // with repeats, in no order
	Values [MicroBatches][]float32           // BatchRows × TableWidth, for every window
}

// NewTable draws rows from a Zipf distribution whose frequent rows are spread
// over the whole table.
func NewTable(rows int) *Table {
	t := &Table{Rows: rows}
	source := rand.NewPCG(MicroBatches+1, 0)
	random := rand.New(source)
	rowOfRank := random.Perm(rows)
	zipf := rand.NewZipf(random, zipfExponent, 1, uint64(rows-1))
	for k := range MicroBatches {
		t.Values[k] = make([]float32, BatchRows*TableWidth)
		fill(t.Values[k], source)
		for w := range TableWindows {
			index := make([]int, BatchRows)
			for i := range index {
				index[i] = rowOfRank[zipf.Uint64()]
			}
			t.Index[w][k] = index
		}
	}
	return t
}

// TableSet returns the shape of a table.
func TableSet(rows int) Set { return Set{"table", [][]int{{rows, TableWidth}}} }

// Set returns the table's shape.
func (t *Table) Set() Set { return TableSet(t.Rows) }

// Touched returns the number of different rows in a window.
func (t *Table) Touched(window int) int {
	seen := make(map[int]bool)
	for _, index := range t.Index[window] {
		for _, row := range index {
			seen[row] = true
		}
	}
	return len(seen)
}

// Dense returns the first window as dense gradients.
func (t *Table) Dense() Batches[float32] {
	var batches Batches[float32]
	for k := range batches {
		dense := t.writtenZeros()
		for i, row := range t.Index[0][k] {
			addTo(dense[row*TableWidth:][:TableWidth], t.Values[k][i*TableWidth:])
		}
		batches[k] = [][]float32{dense}
	}
	return batches
}

// MostlyZero returns a dense gradient in which 99% of the rows are zero.
func (t *Table) MostlyZero() [][]float32 {
	dense := t.writtenZeros()
	source := rand.NewPCG(MicroBatches+2, 0)
	for _, row := range rand.New(source).Perm(t.Rows)[:t.Rows/100] {
		fill(dense[row*TableWidth:][:TableWidth], source)
	}
	return [][]float32{dense}
}

// writtenZeros returns a table of zeros that has memory behind it. Pages that
// were never written all map to one page of zeros, and are read at cache speed.
func (t *Table) writtenZeros() []float32 {
	dense := Zeros[float32](t.Set())[0]
	clear(dense)
	return dense
}
