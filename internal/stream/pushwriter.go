package stream

import (
	"bufio"
	"encoding/binary"
	"io"
)

// policiesKey is Push.Policies' key.
const policiesKey = 3

// Stream writes the push a policy at a time, in bytes that decode as Encode's do. A large set goes to every
// host at once, and a whole copy for each would fill the server's memory.
func (p *Push) Stream(w io.Writer) error {
	rest := *p
	rest.Policies = nil
	head := Encode(rest)
	head[0]++ // one more pair: the count is in the first byte while a push has under 24 fields
	const arrayWith32BitLength = cborArray<<5 | firstLongHead + 2
	head = append(head, policiesKey, arrayWith32BitLength)
	head = binary.BigEndian.AppendUint32(head, uint32(len(p.Policies)))

	out := bufio.NewWriterSize(w, 4<<10)
	_, err := out.Write(head)
	for i := 0; err == nil && i < len(p.Policies); i++ {
		encoded := p.Policies[i].encoded
		if encoded == nil {
			encoded = Encode(&p.Policies[i])
		}
		_, err = out.Write(encoded)
	}
	return out.Flush() // repeats a write's error
}
