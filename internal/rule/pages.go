package rule

import (
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// A large array starts on small pages, so that the rows of a table which never
// get a gradient take no memory. Once half of a region's pages are in use, the region
// moves to huge ones, which are faster and then cost at most twice the memory.

const (
	smallPageBytes = 4 << 10
	watchedBytes   = 4 << 20 // the size from which package mem uses huge pages

	// regionPages is 16 MiB. Each region may become a mapping, of which a process gets only 65,530.
	regionPages = 4096
)

// region records which of its small pages have been written.
type region struct {
	written [regionPages / 64]uint64
	count   int
	huge    bool
}

func perPage[A kernels.Float]() int { return smallPageBytes / kernels.Size[A]() }

// watchPages makes room to record the pages of a parameter of the present size.
func (s *State[A]) watchPages() {
	if s.huge || len(s.arrays) == 0 || s.size < watchedBytes/kernels.Size[A]() {
		return
	}
	s.pages = append(s.pages, make([]region, kernels.CeilDiv(s.size, regionPages*perPage[A]())-len(s.pages))...)
	for number := range s.pages {
		if s.pages[number].huge { // The arrays may be new.
			s.useHugePagesIn(number)
		}
	}
}

// touch records the pages that a step is about to write.
func (s *State[A]) touch(runs *kernels.Runs) {
	regions, pages, moved := s.pages, s.size/perPage[A](), false
	for run := range runs.Index {
		offset, n := runs.At(run)
		for page := offset / perPage[A](); page <= (offset+n-1)/perPage[A](); page++ {
			number := page / regionPages
			r := &regions[number]
			word, bit := &r.written[page%regionPages/64], uint64(1)<<(page%64)
			if r.huge || *word&bit != 0 {
				continue
			}
			*word |= bit
			r.count++
			if 2*r.count >= min(regionPages, pages-number*regionPages) {
				r.huge, moved = true, true
				s.useHugePagesIn(number)
			}
		}
	}
	if runs.Width == 0 || moved && !slices.ContainsFunc(regions, func(r region) bool { return !r.huge }) {
		s.useHugePages()
	}
}

// useHugePagesIn moves one region of the arrays that are as large as the parameter.
func (s *State[A]) useHugePagesIn(number int) {
	first := number * regionPages * perPage[A]()
	end := first + min(regionPages*perPage[A](), s.size-first)
	for _, a := range s.arrays {
		if len(a.full) == s.size {
			mem.UseHugePagesIn(a.full, first, end)
		} else if len(a.half) == s.size {
			mem.UseHugePagesIn(a.half, first, end)
		}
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
