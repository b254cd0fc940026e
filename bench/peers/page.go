package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// A page marks the part that this program fills in.
const opening, closing = "<!-- peers -->\n", "<!-- /peers -->"

const notMeasured = "–"

// figure is the text for one cell of a page.
type figure struct {
	work, side string // the first two cells of its line
	column     int    // counted from the third cell
	text       string
}

// page is a Markdown file whose tables say which figures it wants. A line of a table
// names a row's title and a team or a side, and its other cells are for figures. After
// the tables, a list names the hardware and the software.
type page struct {
	before, after      string
	lines              []pageLine
	hardware, software string
}

// pageLine is a line of a table, with its work, side and cells, or else plain text.
type pageLine struct {
	text       string
	work, side string
	cells      []string
}

const hardwareItem, softwareItem = "- Hardware: ", "- Software: "

func readPage(path string) (*page, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	before, rest, _ := strings.Cut(strings.ReplaceAll(string(text), "\r\n", "\n"), opening)
	marked, after, ok := strings.Cut(rest, closing)
	if !ok {
		return nil, fmt.Errorf("%s has no tables between %s and %s", path, strings.TrimSpace(opening), closing)
	}
	p, inBody := &page{before: before, after: after}, false
	for line := range strings.Lines(marked) {
		line = strings.TrimSpace(line)
		cells := strings.Split(strings.Trim(line, "|"), "|")
		inBody = inBody && len(cells) > 2
		switch {
		case inBody:
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
			}
			p.lines = append(p.lines, pageLine{work: cells[0], side: cells[1], cells: cells[2:]})
		case strings.HasPrefix(line, hardwareItem):
			p.hardware = line[len(hardwareItem):]
		case strings.HasPrefix(line, softwareItem):
			p.software = line[len(softwareItem):]
		default:
			p.lines = append(p.lines, pageLine{text: line})
			inBody = strings.HasPrefix(line, "|--")
		}
	}
	return p, nil
}

// update fills in the figures. The page keeps its others only after a run of some
// rows on the same hardware, so that all its figures are from the machine that it names.
func (p *page) update(figures []figure, m machine, partial bool) {
	keep := partial && p.hardware == m.hardware
	for _, line := range p.lines {
		for column := range line.cells {
			i := slices.IndexFunc(figures, func(f figure) bool { return f.work == line.work && f.side == line.side && f.column == column })
			if i >= 0 {
				line.cells[column] = figures[i].text
			} else if !keep {
				line.cells[column] = notMeasured
			}
		}
	}
	software := slices.Clone(m.software)
	if keep {
		software = append(software, strings.Split(p.software, ", ")...)
	}
	slices.Sort(software)
	p.hardware, p.software = m.hardware, strings.Join(slices.Compact(software), ", ")
}

func (p *page) String() string {
	var b strings.Builder
	for _, line := range p.lines {
		if line.cells == nil {
			fmt.Fprintln(&b, line.text)
		} else {
			fmt.Fprintf(&b, "| %s | %s | %s |\n", line.work, line.side, strings.Join(line.cells, " | "))
		}
	}
	return p.before + opening + b.String() + hardwareItem + p.hardware + "\n" + softwareItem + p.software + "\n" + closing + p.after
}
