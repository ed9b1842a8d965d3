package frames

import (
	"io"
	"sync"
)

// Connection is one side of the link between a supervisor and a worker (FRM-20 to FRM-22).
// One goroutine feeds its Decoder, and any number may Send.
type Connection struct {
	*Decoder
	side     Side
	workerID string
	received int64

	sending sync.Mutex // numbers must reach the stream in order
	out     io.Writer
	sent    int64
	outErr  error
}

// NewConnection makes a connection that writes to out. The limit holds in both directions.
func NewConnection(side Side, workerID string, out io.Writer, limit int64) (*Connection, error) {
	decoder, err := NewDecoder(limit)
	if err != nil {
		return nil, err
	}
	connection := &Connection{Decoder: decoder, side: side, workerID: workerID, out: out}
	decoder.admit = connection.receive
	return connection, nil
}

// Send writes one message, whose requestID is a string or nil. A refused message takes no number (FRM-22).
// Once a write has failed, half a frame may be on the stream, so every later Send gives that error too.
func (c *Connection) Send(messageType string, requestID any, payload map[string]any) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.outErr != nil {
		return c.outErr
	}
	if rule, known := types[messageType]; known && rule.sender != c.side {
		return WrongDirection
	}
	frame, err := Encode(Message{
		"version": version, "type": messageType, "worker_id": c.workerID,
		"request_id": requestID, "seq": c.sent, "payload": payload,
	}, c.limit)
	if err != nil {
		return err
	}
	c.sent++
	_, c.outErr = c.out.Write(frame)
	return c.outErr
}

func (c *Connection) receive(message Message) error {
	switch {
	case message["worker_id"] != c.workerID:
		return WrongWorker
	case types[message["type"].(string)].sender == c.side:
		return WrongDirection
	case message["seq"] != c.received:
		return WrongSequence
	}
	c.received++
	return nil
}
