package main

import (
	"fmt"
	"html"
	"strings"
)

// barChart draws a panel for each of the grid's columns, each on its own scale, with a bar of length(median) per client.
func barChart(title string, g *grid, length func(median float64) float64) string {
	const left, top, panel, longest, pitch = 150, 62, 150, 104, 22
	var b strings.Builder
	text := func(x float64, y int, attributes, content string) {
		fmt.Fprintf(&b, `<text x="%.1f" y="%d" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(content))
	}
	width, height := left+panel*len(g.columns), top+pitch*len(g.rows)+10
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="sans-serif" font-size="12" fill="#1f2328">`+"\n"+`<rect width="%[1]d" height="%[2]d" fill="#fff"/>`+"\n", width, height)
	text(12, 24, `font-size="15" font-weight="bold"`, title)
	for i, c := range g.rows {
		text(left-10, top+pitch*i+12, `text-anchor="end"`, c.name)
	}
	for n, column := range g.columns {
		x := float64(left + panel*n)
		text(x, top-10, `font-weight="bold"`, column)
		var most float64
		for _, c := range g.rows {
			most = max(most, length(g.median(c, column)))
		}
		for i, c := range g.rows {
			value, colour := length(g.median(c, column)), "#9aa4af"
			if c.isTroupe() {
				colour = "#0969da"
			}
			bar := longest * value / most
			fmt.Fprintf(&b, `<rect x="%.0f" y="%d" width="%.1f" height="16" fill="%s"/>`+"\n", x, top+pitch*i, bar, colour)
			text(x+bar+4, top+pitch*i+12, "", fmt.Sprintf("%.2f", value))
		}
	}
	return b.String() + "</svg>\n"
}
