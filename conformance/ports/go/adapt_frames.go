package main

import (
	"bytes"
	"encoding/base64"
	"io"
	"math"

	"muster/frames"
)

func (o object) limit() int64 {
	if o["limit"] == nil {
		return frames.DefaultLimit
	}
	return o.integer("limit")
}

func (o object) connection(out io.Writer) (*frames.Connection, error) {
	link := asObject(o["link"])
	return frames.NewConnection(frames.Side(link.text("side")), link.text("worker_id"), out, o.limit())
}

func (o object) decoder() (*frames.Decoder, error) {
	if o["link"] == nil {
		return frames.NewDecoder(o.limit())
	}
	connection, err := o.connection(io.Discard)
	if err != nil {
		return nil, err
	}
	return connection.Decoder, nil
}

func sampleMessage(args object) (object, error) {
	return object{"message": frames.Message{
		"version": 1, "type": "run_turn", "worker_id": "W1", "request_id": "R1", "seq": 0,
		"payload": object{"text": args["text"]},
	}}, nil
}

func encodeFrame(args object) (object, error) {
	frame, err := frames.Encode(withNaN(args["message"]), args.limit())
	return object{"data": frame}, err
}

// withNaN puts NaN, which a request cannot carry, for each string "$NaN".
func withNaN(value any) any {
	switch value := value.(type) {
	case string:
		if value == "$NaN" {
			return math.NaN()
		}
	case []any:
		for i, element := range value {
			value[i] = withNaN(element)
		}
	case map[string]any:
		for key, member := range value {
			value[key] = withNaN(member)
		}
	}
	return value
}

func decodeFrames(args object) (object, error) {
	data, err := base64.StdEncoding.DecodeString(args.text("data"))
	if err != nil {
		return nil, err
	}
	readings := []object{}
	for _, cuts := range args.list("cuts") {
		decoder, err := args.decoder()
		if err != nil {
			return nil, err
		}
		var messages, more []frames.Message
		from := 0
		for _, cut := range append(cuts.([]any), float64(len(data))) {
			to := int(cut.(float64))
			more, err = decoder.Feed(data[from:to])
			messages, from = append(messages, more...), to
		}
		if args["end"] == true {
			err = decoder.End()
		}
		echoed := orNull(append([]frames.Message{}, messages...), args["echo"] == true)
		readings = append(readings, object{"count": len(messages), "messages": echoed, "error": err})
	}
	return object{"readings": readings}, nil
}

func sendFrames(args object) (object, error) {
	var written bytes.Buffer
	connection, err := args.connection(&written)
	if err != nil {
		return nil, err
	}
	codes := []error{}
	for _, value := range args.list("messages") {
		message := asObject(value)
		code := connection.Send(message.text("type"), message["request_id"], asObject(message["payload"]))
		codes = append(codes, code)
	}
	return object{"data": base64.StdEncoding.EncodeToString(written.Bytes()), "errors": codes}, nil
}
