package main

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"braid/test/bench"
)

// chart draws Braid's bar under the better peer's, each pair to its own scale.
func chart(lines []comparison) string {
	const width, left, longest, top, step, barHeight = 900, 330, 380, 44, 42, 14
	lines = slices.DeleteFunc(lines, func(c comparison) bool { return c.ratio() == 0 })
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="white"/>
<text x="12" y="24" font-size="15" font-weight="bold">Braid beside the better Java peer. Shorter is better; each pair has its own scale.</text>
`, width, top+step*len(lines))
	for i, c := range lines {
		y, full := top+i*step, max(c.best(), c.of(bench.Braid))
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end" font-size="13">%s</text>`+"\n", left-10, y+barHeight+5, html.EscapeString(c.work))
		bar := func(y int, contender, colour, more string) {
			length := max(1, longest*c.of(contender)/full)
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%d">%s %s %s%s</text>`+"\n",
				left, y, length, barHeight, colour, left+length+6, y+barHeight-3, names[contender], number(c.of(contender)), c.unit, more)
		}
		bar(y, peers[slices.IndexFunc(peers, func(peer string) bool { return c.of(peer) == c.best() })], "#afb8c1", "")
		bar(y+barHeight+2, bench.Braid, "#0969da", `<tspan dx="8" font-weight="bold">`+number(c.ratio())+"x</tspan>")
	}
	return svg.String() + "</svg>\n"
}
