package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gradfold/gradfold/bench/internal/rounds"
)

// String gives every side's time, each peer's ratio to gradfold, and the memory.
func (r result) String() string {
	var b strings.Builder
	for _, t := range slices.Concat(r.ours, r.peers) {
		name := t.name + t.variant
		if t.note != "" {
			name += ", " + t.note
		}
		fmt.Fprintf(&b, "    %-62s %-26s", name, formatTime(t.series.Time()))
		fmt.Fprintf(&b, " × %s in %d rounds\n", formatRatio(t.series.Over(r.ours[0].series)), len(t.series))
	}
	for _, f := range r.memory {
		fmt.Fprintf(&b, "    %-62s %s at the peak\n", f.name, formatBytes(f.bytes))
	}
	return b.String()
}

// figures returns what a page can show of the result. Its ratios are those of the widest kernels.
func (r result) figures() (all []figure) {
	for _, v := range r.variants() {
		for _, rival := range v.rivals() {
			all = append(all, figure{v.title, string(rival.team), v.threads - 1, formatRatio(rival.series.Over(v.ours[0].series))})
		}
	}
	for _, f := range r.memory {
		all = append(all, figure{r.title, f.name, 0, formatBytes(f.bytes)})
	}
	return all
}

func formatBytes(n int) string { return fmt.Sprintf("%.2f GB", float64(n)/1e9) }

func formatRatio(s rounds.Spread) string { return formatSpread(s, 1, "") }

// parseRatio undoes formatRatio.
func parseRatio(text string) (s rounds.Spread, ok bool) {
	_, err := fmt.Sscanf(text, "%g (%g–%g)", &s.Median, &s.Min, &s.Max)
	return s, err == nil && s.Min > 0
}

func formatTime(s rounds.Spread) string {
	if s.Median >= 1e6 {
		return formatSpread(s, 1e6, " ms")
	}
	return formatSpread(s, 1e3, " µs")
}

func formatSpread(s rounds.Spread, per float64, unit string) string {
	return fmt.Sprintf("%s%s (%s–%s)", threeDigits(s.Median/per), unit, threeDigits(s.Min/per), threeDigits(s.Max/per))
}

// threeDigits is %.3g without the exponent.
func threeDigits(x float64) string {
	decimals := min(max(2-int(math.Floor(math.Log10(x))), 0), 3)
	return strconv.FormatFloat(x, 'f', decimals, 64)
}
