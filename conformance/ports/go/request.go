package main

import (
	"bytes"
	"encoding/json"
	"log"
	"regexp"
	"strconv"
)

// object is a JSON object. Requests carry every argument, so the accessors panic if one is missing.
type object map[string]any

func asObject(value any) object           { return value.(map[string]any) }
func (o object) text(key string) string   { return o[key].(string) }
func (o object) integer(key string) int64 { return int64(o[key].(float64)) }
func (o object) list(key string) []any    { return o[key].([]any) }

// orNull gives JSON's null for a value that is not there.
func orNull[T any](value T, ok bool) any {
	if !ok {
		return nil
	}
	return value
}

// parseRequest differs from json.Unmarshal, which would hide a lone surrogate from the port by putting U+FFFD.
func parseRequest(line []byte) object {
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	return asObject(readValue(decoder, line))
}

func readValue(decoder *json.Decoder, line []byte) any {
	from := decoder.InputOffset()
	token, err := decoder.Token()
	if err != nil {
		log.Fatal("unreadable request: ", err)
	}
	switch token := token.(type) {
	case string:
		source := line[from:decoder.InputOffset()]
		return unquote(source[bytes.IndexByte(source, '"')+1 : len(source)-1])
	case json.Number:
		number, _ := token.Float64() // an infinity if it is out of range
		return number
	case json.Delim:
		defer decoder.Token() // the closing bracket
		if token == '[' {
			elements := []any{}
			for decoder.More() {
				elements = append(elements, readValue(decoder, line))
			}
			return elements
		}
		members := map[string]any{}
		for decoder.More() {
			key := readValue(decoder, line).(string)
			members[key] = readValue(decoder, line)
		}
		return members
	}
	return token
}

// escape matches a surrogate pair, a lone surrogate (which it captures), or any other escape.
var escape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\u(d[89a-f]..)|\\u....|\\.`)

// unquote reads the inside of a JSON string. A lone surrogate gets the three bytes that WTF-8 gives it.
func unquote(source []byte) string {
	return escape.ReplaceAllStringFunc(string(source), func(escaped string) (text string) {
		if unit, err := strconv.ParseUint(escape.FindStringSubmatch(escaped)[1], 16, 16); err == nil {
			return string([]byte{0xed, 0x80 | byte(unit>>6)&0x3f, 0x80 | byte(unit)&0x3f})
		}
		json.Unmarshal([]byte(`"`+escaped+`"`), &text) // the decoder has checked it
		return text
	})
}
