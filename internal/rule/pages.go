package rule

import (
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// A large array starts on small pages, so that the rows of a table which never
// get a gradient take no memory. Once half of its pages are in use it moves to
// huge ones, which are faster and then cost at most twice the memory.

const (
	smallPageBytes = 4 << 10
	watchedBytes   = 4 << 20 // the size from which package mem uses huge pages
)

// pageSet records which small pages of a parameter's arrays have been written.
type pageSet struct {
	bits  []uint64
	count int
}

func perPage[A kernels.Float]() int { return smallPageBytes / kernels.Size[A]() }

// watchPages makes room to record the pages of a parameter of the present size.
func (s *State[A]) watchPages() {
	if s.huge || len(s.arrays) == 0 || s.size < watchedBytes/kernels.Size[A]() {
		return
	}
	if s.pages == nil {
		s.pages = new(pageSet)
	}
	words := kernels.CeilDiv(s.size, 64*perPage[A]())
	s.pages.bits = append(s.pages.bits, make([]uint64, words-len(s.pages.bits))...)
}

// touch records the pages that a step is about to write.
func (s *State[A]) touch(runs *kernels.Runs) {
	p := s.pages
	for run := range runs.Index {
		offset, n := runs.At(run)
		for page := offset / perPage[A](); page <= (offset+n-1)/perPage[A](); page++ {
			if word, bit := &p.bits[page/64], uint64(1)<<(page%64); *word&bit == 0 {
				*word |= bit
				p.count++
			}
		}
	}
	if runs.Width == 0 || 2*p.count >= s.size/perPage[A]() {
		s.useHugePages()
	}
}

func (s *State[A]) useHugePages() {
	s.pages, s.huge = nil, true
	for _, a := range s.arrays {
		mem.UseHugePages(a.full)
		mem.UseHugePages(a.half)
	}
}

// carve returns zeros of each length, on huge pages or on small ones.
func carve[E mem.Element](lengths []int, huge bool) [][]E {
	if huge {
		return mem.Carve[E](lengths)
	}
	return mem.CarveLazy[E](lengths)
}

// grown extends data with zeros, on huge pages or on small ones.
func grown[E mem.Element](data []E, n int, huge bool) []E {
	if huge {
		return mem.Grown(data, n)
	}
	return mem.GrownLazy(data, n)
}
