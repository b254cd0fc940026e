package main

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// histogram draws counts[τ] in bins that double in width: 0, 1, 2–3, 4–7 and so
// on. That shows the fast workers and the slow one on the same screen.
func histogram(counts []int) string {
	const longestBar = 50
	var bins []int
	for delay, count := range counts {
		if count == 0 {
			continue
		}
		bin := bits.Len(uint(delay))
		bins = append(bins, make([]int, bin+1-len(bins))...)
		bins[bin] += count
	}
	var b strings.Builder
	for bin, count := range bins {
		label := strconv.Itoa(bin)
		if bin > 1 {
			label = fmt.Sprintf("%d–%d", 1<<(bin-1), 1<<bin-1)
		}
		tallest := slices.Max(bins)
		bar := strings.Repeat("█", (count*longestBar+tallest-1)/tallest) // rounded up, so that one shows
		b.WriteString(strings.TrimRight(fmt.Sprintf("%9s %7d %s", label, count, bar), " ") + "\n")
	}
	return b.String()
}
