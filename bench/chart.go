package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// chart draws the headline workloads, each to its own scale.
func chart(results []result) []byte {
	const left, width, line = 110, 440, 17
	isLeftOut := func(c contender) bool { return c.name != ours && !slices.Contains(peers, c.name) }
	var body bytes.Buffer
	y := 0
	for _, r := range results {
		if r.headline == "" {
			continue
		}
		shown := slices.DeleteFunc(slices.Clone(r.contenders), isLeftOut)
		var most float64
		for _, c := range shown {
			most = max(most, r.median(c.name))
		}
		y += 28
		fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">%s (%s)</text>`+"\n", y, html.EscapeString(r.headline), r.unit)
		for _, c := range shown {
			colour, bar := "#a8b0b8", int(width*r.median(c.name)/most)
			if c.name == ours {
				colour = "#1f6feb"
			}
			y += line
			fmt.Fprintf(&body, `<text x="10" y="%d">%s</text>`, y, c.name)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="13" fill="%s"/>`, left, y-11, max(bar, 1), colour)
			fmt.Fprintf(&body, `<text x="%d" y="%d">%s</text>`+"\n", left+bar+6, y, figure(r.median(c.name)))
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="620" height="%d" font-family="sans-serif" font-size="12">`+
		"\n"+`<rect width="100%%" height="100%%" fill="white"/>`+"\n%s</svg>\n", y+14, body.Bytes())
}
