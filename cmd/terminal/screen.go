package terminal

import (
	"bytes"
	"context"
	"os"
	"strings"

	"golang.org/x/term"
)

const (
	// A frame is drawn with wrapping off, so that the terminal cuts long lines at its edge.
	wrapOff, wrapOn         = "\x1b[?7l", "\x1b[?7h"
	enterScreen, exitScreen = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
	home                    = "\x1b[H"
	clearLine, clearBelow   = "\r\x1b[K", "\x1b[J"
	// quitKeys are q, and Ctrl-C and Ctrl-D, which raw mode delivers as bytes.
	quitKeys = "qQ\x03\x04"
)

// Status redraws the present line of a terminal. With an empty format, it clears it.
func (w *Writer) Status(format string, args ...any) {
	w.write(clearLine + wrapOff)
	w.Printf(format, args...)
	w.write(wrapOn)
}

// FullScreen takes over the terminal until leave is called. The context ends when the user presses q or Ctrl-C.
func (w *Writer) FullScreen(ctx context.Context, keyboard *os.File) (_ context.Context, leave func()) {
	ctx, quit := context.WithCancel(ctx)
	cooked, err := term.MakeRaw(int(keyboard.Fd()))
	if err == nil {
		go func() {
			defer quit()
			for keys := make([]byte, 16); ; {
				if n, err := keyboard.Read(keys); err != nil || bytes.ContainsAny(keys[:n], quitKeys) {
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
	var frame strings.Builder
	draw(&Writer{out: &frame, tty: w.tty, colour: w.colour})
	_, rows := w.Size()
	lines := strings.Split(strings.TrimSuffix(frame.String(), "\n"), "\n")
	text := clearLine + strings.Join(lines[:min(len(lines), rows)], "\n"+clearLine)
	if len(lines) < rows {
		text += "\r\n" + clearBelow
	}
	w.write(home + wrapOff + text + wrapOn)
}
