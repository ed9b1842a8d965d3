// Package frames carries JSON messages over a stream of bytes, as spec/frames.md defines it.
package frames

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"unicode/utf8"
)

// Code is the only kind of error that this package makes.
type Code string

func (c Code) Error() string { return string(c) }

// Closed is the end of a stream in good order. The rest are faults.
const (
	Closed         Code = "closed"
	BadLimit       Code = "bad-limit"
	TooLong        Code = "too-long"
	Truncated      Code = "truncated"
	InvalidJSON    Code = "invalid-json"
	InvalidMessage Code = "invalid-message"
	WrongVersion   Code = "wrong-version"
	UnknownType    Code = "unknown-type"
	InvalidPayload Code = "invalid-payload"
	Unencodable    Code = "unencodable"
	WrongWorker    Code = "wrong-worker"
	WrongDirection Code = "wrong-direction"
	WrongSequence  Code = "wrong-sequence"
)

// DefaultLimit is the usual limit on a body, in bytes (FRM-18).
const DefaultLimit = 1 << 20

const headerSize = 4

func checkLimit(limit int64) error {
	if limit < 0 || limit > math.MaxUint32 { // FRM-4
		return BadLimit
	}
	return nil
}

// Encode makes the frame for a Message, and refuses what a decoder would not take (FRM-12).
func Encode(value any, limit int64) ([]byte, error) {
	if err := checkLimit(limit); err != nil {
		return nil, err
	}
	if !portable(value, 1) {
		return nil, Unencodable
	}
	message, err := toMessage(value)
	if err != nil {
		return nil, err
	}
	buffer := bytes.NewBuffer(make([]byte, headerSize))
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(message) != nil {
		return nil, Unencodable
	}
	frame := bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
	size := int64(len(frame) - headerSize)
	if size > limit {
		return nil, TooLong
	}
	binary.BigEndian.PutUint32(frame, uint32(size))
	return frame, nil
}

// Decoder turns the chunks of one stream into messages.
type Decoder struct {
	limit   int64
	admit   func(Message) error // a connection's further checks, or nil
	pending []byte
	err     error // what ended the stream (FRM-7)
}

// NewDecoder makes a decoder for bodies of at most limit bytes.
func NewDecoder(limit int64) (*Decoder, error) {
	if err := checkLimit(limit); err != nil {
		return nil, err
	}
	return &Decoder{limit: limit}, nil
}

// Feed gives the messages that chunk completes. With an error, it still gives those before the bad frame (FRM-7).
func (d *Decoder) Feed(chunk []byte) ([]Message, error) {
	if d.err != nil {
		return nil, d.err
	}
	var messages []Message
	d.pending = append(d.pending, chunk...)
	for len(d.pending) >= headerSize {
		size := int64(binary.BigEndian.Uint32(d.pending))
		if size > d.limit { // FRM-3
			return messages, d.stop(TooLong)
		}
		if int64(len(d.pending)) < headerSize+size {
			break
		}
		message, err := decodeBody(d.pending[headerSize : headerSize+size])
		if err == nil && d.admit != nil {
			err = d.admit(message)
		}
		if err != nil {
			return messages, d.stop(err)
		}
		messages, d.pending = append(messages, message), d.pending[headerSize+size:]
	}
	return messages, nil
}

// End ends the stream, and gives Closed, Truncated, or the fault that ended it earlier (FRM-5, FRM-6).
func (d *Decoder) End() error {
	switch {
	case d.err != nil:
		return d.err
	case len(d.pending) > 0:
		return d.stop(Truncated)
	default:
		return d.stop(Closed)
	}
}

func (d *Decoder) stop(err error) error {
	d.pending, d.err = nil, err
	return err
}

func decodeBody(body []byte) (Message, error) {
	var value any
	// encoding/json alone would put U+FFFD for bad bytes (FRM-8).
	if !utf8.Valid(body) || json.Unmarshal(body, &value) != nil || !portable(value, 1) {
		return nil, InvalidJSON
	}
	return toMessage(value)
}
