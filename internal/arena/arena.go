// Package arena holds the memory of a tape.
//
// An arena hands out blocks from a few large chunks, which it keeps for good. A
// block goes to the lowest place where it fits, so steps of changing sizes use
// the same pages again, and the pages that no step reaches never become resident.
package arena

import (
	"slices"
	"unsafe"

	"github.com/gradfold/gradfold/internal/mem"
)

// Block names some memory of an [Arena]. The zero Block names none, and may be
// retained and released like any other.
type Block int32

// extent is a range of bytes in a chunk.
type extent struct{ chunk, offset, size int }

// allocation is the place of a block, and the number of its holders.
type allocation struct {
	extent
	holders int
}

// Arena is a set of blocks whose holders are counted. The zero value is empty.
// It is for one goroutine.
type Arena struct {
	chunks [][]byte
	free   []extent     // in order, with neighbours joined
	blocks []allocation // Block b is at b-1.
	unused []Block      // the entries of blocks that have been released

	live, peak, largest int // the bytes in use, the most that ever were, and those of the largest block
}

// minChunk is the size of the smallest chunk.
const minChunk = 16 << 10

// Make returns a new block of n elements that starts on a cache line. It has
// one holder, and its contents are arbitrary.
func Make[E mem.Element](a *Arena, n int) ([]E, Block) {
	if n == 0 {
		return []E{}, 0
	}
	first, block := a.allocate(n * int(unsafe.Sizeof(E(0))))
	return unsafe.Slice((*E)(first), n), block
}

// Reserve makes room for a block whose size a user chose. It fails if the
// system lacks the memory, where [Make] would end the process.
func (a *Arena) Reserve(bytes int) error {
	if bytes == 0 || a.find(bytes) >= 0 {
		return nil
	}
	return a.grow(bytes)
}

// find returns the place in a.free of the first extent that holds so many bytes, or -1.
func (a *Arena) find(bytes int) int {
	return slices.IndexFunc(a.free, func(e extent) bool { return e.size >= bytes })
}

// grow adds a chunk of at least that size, if the system has the memory.
func (a *Arena) grow(bytes int) error {
	chunk, err := mem.Zeros[byte](max(bytes, mem.Padded[byte](bytes), minChunk))
	if err == nil {
		a.add(chunk)
	}
	return err
}

func (a *Arena) add(chunk []byte) {
	a.free = append(a.free, extent{len(a.chunks), 0, len(chunk)})
	a.chunks = append(a.chunks, chunk)
}

func (a *Arena) allocate(bytes int) (unsafe.Pointer, Block) {
	bytes = mem.Padded[byte](bytes)
	a.live += bytes
	i := a.find(bytes)
	if i < 0 {
		i = len(a.free)
		a.add(mem.Aligned[byte](max(bytes, mem.Padded[byte](a.peak/2))))
	}
	e := &a.free[i]
	taken := extent{e.chunk, e.offset, bytes}
	e.offset, e.size = e.offset+bytes, e.size-bytes
	if e.size == 0 {
		a.free = slices.Delete(a.free, i, i+1)
	}
	if a.live > a.peak || bytes > a.largest {
		a.peak, a.largest = max(a.peak, a.live), max(a.largest, bytes)
		a.keepSpare()
	}
	return unsafe.Pointer(&a.chunks[taken.chunk][taken.offset]), a.name(taken)
}

// keepSpare keeps room at the end of the arena. A smaller step leaves other gaps
// between its blocks than the largest one did, and must not need a new chunk.
func (a *Arena) keepSpare() {
	spare := a.largest + a.peak/8
	if len(a.free) == 0 || a.free[len(a.free)-1].size < spare {
		_ = a.grow(spare + a.peak/4) // Without spare room the arena still works.
		a.free = slices.Grow(a.free, 4*len(a.chunks))
	}
}

// name returns a block for an extent.
func (a *Arena) name(e extent) Block {
	last := len(a.unused) - 1
	if last < 0 {
		a.blocks = append(a.blocks, allocation{e, 1})
		return Block(len(a.blocks))
	}
	b := a.unused[last]
	a.blocks[b-1], a.unused = allocation{e, 1}, a.unused[:last]
	return b
}

// Retain adds a holder to a block.
func (a *Arena) Retain(b Block) {
	if b != 0 {
		a.blocks[b-1].holders++
	}
}

// Shared reports whether a block has more than one holder.
func (a *Arena) Shared(b Block) bool { return b != 0 && a.blocks[b-1].holders > 1 }

// Release takes a holder from a block, and frees it if that was the last. Its
// contents stay until a new block is written.
func (a *Arena) Release(b Block) {
	if b == 0 {
		return
	}
	block := &a.blocks[b-1]
	block.holders--
	if block.holders > 0 {
		return
	}
	a.live -= block.size
	a.unused = append(a.unused, b)
	i, _ := slices.BinarySearchFunc(a.free, block.extent, func(x, y extent) int {
		if x.chunk != y.chunk {
			return x.chunk - y.chunk
		}
		return x.offset - y.offset
	})
	a.free = slices.Insert(a.free, i, block.extent)
	a.join(i)
	a.join(i - 1)
}

// join merges the free extent at i with the next, if the two touch.
func (a *Arena) join(i int) {
	if i < 0 || i+1 >= len(a.free) {
		return
	}
	if e, next := &a.free[i], a.free[i+1]; e.chunk == next.chunk && e.offset+e.size == next.offset {
		e.size += next.size
		a.free = slices.Delete(a.free, i+1, i+2)
	}
}

// Reset frees all blocks, and keeps the chunks.
func (a *Arena) Reset() {
	a.free, a.blocks, a.unused, a.live = a.free[:0], a.blocks[:0], a.unused[:0], 0
	for i, chunk := range a.chunks {
		a.free = append(a.free, extent{i, 0, len(chunk)})
	}
}

// Peak returns the most bytes that have been in use at once.
func (a *Arena) Peak() int { return a.peak }
