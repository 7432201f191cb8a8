package main

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

var serverColors = map[string]string{"Segments": "#0072b2", "Ledgers": "#009e73"}

// bars draws a figure's median for each combination of the keys, with its range as a whisker.
func (s saved) bars(part, name string, keys []string) string {
	const width, left, room, top, step = 640, 200, 340, 34, 22
	rows := s.combinations(part, keys...)
	slices.SortStableFunc(rows, func(a, b []string) int { return serverRank(valueOf(a[0])) - serverRank(valueOf(b[0])) })
	var values []series
	var most number
	for _, conditions := range rows {
		v := s.series(part + " " + name + " " + strings.Join(conditions, " ")).sorted()
		values, most = append(values, v), max(most, slices.Max(v))
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`+"\n", width, top+step*len(rows)+8)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" fill="#fff"/><text x="%d" y="20" font-weight="bold">%s: median and range</text>`+"\n", left, html.EscapeString(figures[name].heading))
	x := func(n number) float64 { return left + room*float64(n/most) }
	for i, conditions := range rows {
		var words []string
		color := "#999"
		for _, condition := range conditions {
			words, color = append(words, valueOf(condition)), cmp.Or(serverColors[valueOf(condition)], color)
		}
		v, y := values[i], top+step*i
		low, high := x(v[0]), x(v[len(v)-1])
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+12, html.EscapeString(strings.Join(words, ", ")))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, left, y, x(v.median())-left, color)
		fmt.Fprintf(&svg, `<path d="M%.1f %dH%.1f" stroke="#000"/><text x="%.1f" y="%d">%s</text>`+"\n", low, y+8, high, high+6, y+12, v.median())
	}
	return svg.String() + "</svg>\n"
}
