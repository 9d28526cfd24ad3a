package terminal

import (
	"bytes"
	"context"
	"os"
	"regexp"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

const (
	// enterScreen switches to the alternate screen and hides the cursor. exitScreen undoes both.
	enterScreen = "\x1b[?1049h\x1b[?25l"
	exitScreen  = "\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\r\x1b[K"
	clearBelow  = "\x1b[J"
	// quitKeys are q, and Ctrl-C and Ctrl-D, which raw mode delivers as bytes.
	quitKeys = "qQ\x03\x04"
)

// Status redraws the present line of a terminal. With an empty format, it clears it.
func (w *Writer) Status(format string, args ...any) {
	lines := w.render(func(line *Writer) { line.Printf(format, args...) })
	w.write(clearLine + lines[0])
}

// FullScreen takes over the terminal until leave is called. The context ends when the user presses q or Ctrl-C.
func (w *Writer) FullScreen(ctx context.Context, keyboard *os.File) (_ context.Context, leave func()) {
	ctx, quit := context.WithCancel(ctx)
	cooked, err := term.MakeRaw(int(keyboard.Fd()))
	if err == nil {
		go func() {
			defer quit()
			keys := make([]byte, 16)
			for {
				n, err := keyboard.Read(keys)
				if err != nil || bytes.ContainsAny(keys[:n], quitKeys) {
					return
				}
			}
		}()
	}
	w.write(enterScreen)
	return ctx, func() {
		quit()
		w.write(exitScreen)
		if cooked != nil {
			_ = term.Restore(int(keyboard.Fd()), cooked) // it fails only if the terminal has gone
		}
	}
}

// Frame replaces the screen with as much as fits of what draw writes.
func (w *Writer) Frame(draw func(*Writer)) {
	_, rows := w.Size()
	lines := w.render(draw)
	text := clearLine + strings.Join(lines[:min(len(lines), rows)], "\n"+clearLine)
	if len(lines) < rows {
		text += "\r\n" + clearBelow
	}
	w.write(home + text)
}

// render returns the lines that draw writes, each cut to the terminal's width.
func (w *Writer) render(draw func(*Writer)) []string {
	var text strings.Builder
	draw(&Writer{out: &text, tty: w.tty, colour: w.colour})
	columns, _ := w.Size()
	lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
	for i, line := range lines {
		lines[i] = cut(line, columns)
	}
	return lines
}

// paintedRuns splits a line into text, each part with the code that paint put before it, if any.
var paintedRuns = regexp.MustCompile(`(\x1b\[\d+m)?([^\x1b]*)`)

// cut shortens a line to so many columns, and marks the cut so that half a number is not taken for a whole one.
// It keeps every colour code, so that no colour runs on into the next line.
func cut(line string, columns int) string {
	if runewidth.StringWidth(paintedRuns.ReplaceAllString(line, "$2")) <= columns {
		return line
	}
	var kept strings.Builder
	room := columns - 1
	for _, run := range paintedRuns.FindAllStringSubmatch(line, -1) {
		kept.WriteString(run[1] + runewidth.Truncate(run[2], max(room, 0), ""))
		room -= runewidth.StringWidth(run[2])
	}
	return kept.String() + "…"
}
