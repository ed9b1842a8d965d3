// Call your own code from here. `muster spec registry` gives the rules, and ends with these requests.
package main

import (
	"errors"
	"strings"
	"time"
)

// Args has the arguments of every request; each uses some of them.
type Args struct {
	Path, Wid, Status, Event, Reason, Stamp, Zone string
	Keys                                          []string
	Tokens                                        map[string]string
	Pid                                           int
	Now                                           int64
	LimitMs                                       int64 `json:"limit_ms"`
}

// Object is a result. It must not be nil, and neither must a list in it, since JSON would then have null.
type Object = map[string]any

// Refusal declines on purpose, with a code from the spec: `return nil, Refusal("wid-taken")`.
type Refusal string

func (code Refusal) Error() string { return string(code) }

var errNotWritten = errors.New("not written yet")

// read returns {"rows": [{"wid", "started_at", "status", "tokens"}]}, with those of Keys that have a value.
func read(args Args) (Object, error) { return nil, errNotWritten }

// find returns {"row": …}, as in read, or {"row": nil}.
func find(args Args) (Object, error) { return nil, errNotWritten }

// numbers returns {"owner", "retries"}. Each is left out if it is unknown.
func numbers(args Args) (Object, error) { return nil, errNotWritten }

// age returns {"at", "reached"}. Each is left out if it is unknown.
func age(args Args) (Object, error) {
	instant, err := time.Parse("2006-01-02T15:04:05", strings.Replace(strings.TrimSuffix(args.Stamp, "Z"), "_", "T", 1))
	if err != nil {
		return Object{}, nil
	}
	at := instant.UnixMilli()
	if at > args.Now {
		return Object{"at": at}, nil
	}
	return Object{"at": at, "reached": args.Now-at >= args.LimitMs}, nil
}

// summary returns {"total", "by_status", "by_state"} for the rows of Pid.
func summary(args Args) (Object, error) { return nil, errNotWritten }

// add, set and move return Object{} when they succeed.
func add(args Args) (Object, error) { return nil, errNotWritten }

func set(args Args) (Object, error) { return nil, errNotWritten }

func move(args Args) (Object, error) { return nil, errNotWritten }
