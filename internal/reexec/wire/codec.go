package wire

import (
	"errors"
	"maps"
	"slices"
)

// ErrMalformed is a frame that no srtkit process would send.
var ErrMalformed = errors.New("malformed message")

// A kind is one type of message.
type kind struct {
	matches    func(Message) bool
	newMessage func() Message
}

func newKind[T any, P interface {
	*T
	Message
}]() kind {
	is := func(m Message) bool {
		_, ok := m.(P)
		return ok
	}
	return kind{is, func() Message { return P(new(T)) }}
}

// A codec writes fields to data and fds, or takes them from there. One
// description of a message serves both ways, so the two cannot disagree.
type codec struct {
	reading   bool
	data      []byte
	fds       []int
	malformed bool
}

func (c *codec) require(ok bool) { c.malformed = c.malformed || !ok }

func encodeMessage(m Message) (body []byte, fds []int) {
	c := &codec{}
	number := slices.IndexFunc(kinds, func(k kind) bool { return k.matches(m) })
	if number < 0 {
		panic("wire: a message is missing from kinds")
	}
	codeInteger(c, &number)
	m.codeFields(c)
	return c.data, c.fds
}

// decodeMessage accepts only what encode would write, with exactly its descriptors.
func decodeMessage(body []byte, fds []int) (Message, error) {
	c := &codec{reading: true, data: body, fds: fds}
	var number int
	codeInteger(c, &number)
	if number < 0 || number >= len(kinds) {
		return nil, ErrMalformed
	}
	m := kinds[number].newMessage()
	m.codeFields(c)
	if c.malformed || len(c.data) > 0 || len(c.fds) > 0 {
		return nil, ErrMalformed
	}
	return m, nil
}

const integerSize = 8

func codeInteger[T ~int | ~int64 | ~uint32 | ~uint64 | ~uintptr](c *codec, field *T) {
	if !c.reading {
		for i := range integerSize {
			c.data = append(c.data, byte(uint64(*field)>>(8*i)))
		}
		return
	}
	if len(c.data) < integerSize {
		c.malformed = true
		return
	}
	var n uint64
	for i, b := range c.data[:integerSize] {
		n |= uint64(b) << (8 * i)
	}
	c.data = c.data[integerSize:]
	*field = T(n)
	c.require(uint64(*field) == n)
}

func codeBool(c *codec, field *bool) {
	n := 0
	if *field {
		n = 1
	}
	codeInteger(c, &n)
	if c.reading {
		c.require(n == 0 || n == 1)
		*field = n == 1
	}
}

// codeLength writes n, or reads how many items follow. Each takes at least size
// bytes, so a false length cannot make the reader allocate much.
func codeLength(c *codec, n, size int) int {
	codeInteger(c, &n)
	if c.reading && (n < 0 || n > len(c.data)/size) {
		c.malformed = true
		return 0
	}
	return n
}

func codeString(c *codec, field *string) {
	n := codeLength(c, len(*field), 1)
	if c.reading {
		*field, c.data = string(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *field...)
	}
}

func codeList[T any](c *codec, field *[]T, item func(*codec, *T)) {
	n := codeLength(c, len(*field), integerSize)
	if c.reading && n > 0 {
		*field = make([]T, n)
	}
	for i := range n {
		item(c, &(*field)[i])
	}
}

func codeDescriptor(c *codec, field *int) {
	switch {
	case !c.reading:
		c.fds = append(c.fds, *field)
	case len(c.fds) == 0:
		c.malformed = true
	default:
		*field, c.fds = c.fds[0], c.fds[1:]
	}
}

func codeOptionalDescriptor(c *codec, field *int) {
	present := *field != NoFD
	codeBool(c, &present)
	if present {
		codeDescriptor(c, field)
	} else if c.reading {
		*field = NoFD
	}
}

// codeFiles carries descriptors with their numbers, which go in rising order.
func codeFiles(c *codec, field *map[int]int) {
	numbers := slices.Sorted(maps.Keys(*field))
	codeList(c, &numbers, codeInteger)
	if c.reading {
		*field = map[int]int{}
	}
	last := -1
	for _, number := range numbers {
		c.require(number > last)
		last = number
		fd := (*field)[number]
		codeDescriptor(c, &fd)
		if c.reading {
			(*field)[number] = fd
		}
	}
}
