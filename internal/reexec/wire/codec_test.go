package wire

import (
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fill gives every field below v a value that is not zero.
func fillRandomly(v reflect.Value, random *rand.Rand) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fillRandomly(v.Field(i), random)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fillRandomly(v.Index(0), random)
		fillRandomly(v.Index(1), random)
	case reflect.Map:
		v.Set(reflect.ValueOf(map[int]int{0: 11, 7: 12}))
	case reflect.String:
		v.SetString(string([]byte{0xff, 0, byte(random.Int()), byte(random.Int())}))
	default:
		for v.IsZero() {
			value, _ := quick.Value(v.Type(), random)
			v.Set(value)
		}
	}
}

func makeSamples() (all []Message) {
	random := rand.New(rand.NewSource(1))
	for _, k := range kinds {
		m := k.newMessage()
		fillRandomly(reflect.ValueOf(m).Elem(), random)
		all = append(all, m)
	}
	return append(all, &Ready{Sockets: []int{NoFD, 0}, Root: NoFD})
}

// A field that is left out of its message's fields method fails here.
func TestEveryFieldArrives(t *testing.T) {
	for _, m := range makeSamples() {
		decoded, err := decodeMessage(encodeMessage(m))
		require.NoError(t, err, "%T", m)
		assert.Equal(t, m, decoded)
	}
}

func TestAFrameMustBeExact(t *testing.T) {
	for _, m := range makeSamples() {
		body, fds := encodeMessage(m)
		refused := func(body []byte, fds []int) {
			_, err := decodeMessage(body, fds)
			assert.ErrorIs(t, err, ErrMalformed, "%T", m)
		}
		refused(body[:len(body)-1], fds)
		refused(append(body, 0), fds)
		refused(body, append(fds, 9))
		if len(fds) > 0 {
			refused(body, fds[1:])
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range makeSamples() {
		body, fds := encodeMessage(m)
		f.Add(body, uint8(len(fds)))
	}
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		var fds []int
		for fd := range int(count) {
			fds = append(fds, fd)
		}
		m, err := decodeMessage(body, fds)
		if err != nil {
			return
		}
		again, sameFDs := encodeMessage(m)
		require.Equal(t, body, again)
		require.Equal(t, fds, sameFDs)
	})
}
