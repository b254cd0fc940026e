package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"text/template"
)

//go:embed plot.svg.tmpl
var plotTemplate string

// The template draws each panel 144 wide and 120 high.
const panelWidth, panelHeight, panelsAcross = 144, 120, 4

type panel struct {
	Name              string
	Left, Top         int
	Points            []point
	FirstInRow, Lower bool
}

// point is a cell of the table, with its error bar, measured from its panel's top left corner.
type point struct {
	Delay           int
	X, Y, Low, High float64
}

// height returns the y of an accuracy, which it keeps between 0 and 1.
func height(accuracy float64) float64 { return panelHeight * (1 - max(0, min(1, accuracy))) }

// writePlot draws the sweep as an SVG image. Each compensation has a panel to
// itself, over the uncompensated curve: in one plot most would hide each other.
func writePlot(path, title string, table [][]cell) error {
	panels := make([]panel, len(table))
	for i, cells := range table {
		row, column := i/panelsAcross, i%panelsAcross
		p := panel{Name: compensations[i].String(), Left: 56 + 170*column, Top: 72 + 166*row, FirstInRow: column == 0, Lower: row > 0}
		for j, c := range cells {
			x := panelWidth * (float64(j) + 0.5) / float64(len(cells))
			p.Points = append(p.Points, point{delays[j], x, height(c.mean), height(c.mean - c.deviation), height(c.mean + c.deviation)})
		}
		panels[i] = p
	}
	var svg bytes.Buffer
	err := template.Must(template.New("plot").Parse(plotTemplate)).Execute(&svg, struct {
		Title    string
		Baseline panel
		Panels   []panel
	}{title, panels[0], panels})
	if err == nil {
		err = os.WriteFile(path, svg.Bytes(), 0o644)
	}
	if err != nil {
		return fmt.Errorf("writing the plot: %w", err)
	}
	return nil
}
