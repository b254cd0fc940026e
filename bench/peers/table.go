package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gradfold/gradfold/bench/internal/rounds"
)

// markdown returns the ratios, then every side's time, then the machine.
func markdown(results []result, machine []string) string {
	var b strings.Builder
	line := func(cells ...string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }
	header := func(cells ...string) {
		line(cells...)
		line(slices.Repeat([]string{"---"}, len(cells))...)
	}

	fmt.Fprintf(&b, "The other side's time over gradfold's, so above 1 gradfold is faster. Each figure is the median\n"+
		"of %d rounds, with the range in brackets. A ratio is taken within each round.\n\n", len(results[0].ours[0].series))
	columns := []string{"work", "threads", "against"}
	for _, ours := range results[0].ours {
		columns = append(columns, ours.name)
	}
	header(append(columns, "target")...)
	for _, r := range results {
		for _, rival := range r.rivals() {
			cells := []string{r.title(), strconv.Itoa(r.threads), rival.name}
			for _, ours := range r.ours {
				cells = append(cells, formatSpread(rival.series.Over(ours.series), 1, ""))
			}
			line(append(cells, verdict(rival.series.Over(r.ours[0].series).Median, r.targets[rival.team]))...)
		}
	}

	b.WriteString("\nThe time of one call, in float32.\n\n")
	header("work", "threads", "side", "time")
	for _, r := range results {
		for _, t := range slices.Concat(r.ours, r.peers) {
			line(r.title(), strconv.Itoa(r.threads), t.name, formatTime(t.series.Time()))
		}
	}

	b.WriteString("\n")
	for _, text := range machine {
		fmt.Fprintf(&b, "- %s\n", text)
	}
	return b.String()
}

const opening, closing = "<!-- peers -->", "<!-- /peers -->"

// writeTables replaces the marked part of a page, or the whole of any other file.
func writeTables(path, tables string) error {
	page, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if before, rest, ok := strings.Cut(string(page), opening); ok {
		_, after, ok := strings.Cut(rest, closing)
		if !ok {
			return fmt.Errorf("%s has no %s after its %s", path, closing, opening)
		}
		tables = before + opening + "\n" + tables + closing + after
	}
	return os.WriteFile(path, []byte(tables), 0o644)
}

func verdict(ratio, target float64) string {
	switch {
	case target == 0:
		return ""
	case ratio >= target:
		return fmt.Sprintf("%g, met", target)
	default:
		return fmt.Sprintf("%g, **missed**", target)
	}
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
