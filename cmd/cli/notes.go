package cli

import (
	"qpacer/client"
	"qpacer/wire"
)

// writeNote passes on what the server says of an empty answer.
func (r *remote) writeNote(note string) {
	if note != "" {
		r.stderr.Printf("Note: %s.\n", note)
	}
}

// keepingNote wraps a list so that each page's note is stored in *note, as client.All yields only the items.
func keepingNote[T any](list pages[T], note *string) pages[T] {
	return func(page client.Page) (wire.List[T], error) {
		got, err := list(page)
		*note = got.Note
		return got, err
	}
}
