// The adapter through which the conformance suite drives the Go port, as spec/adapter.md defines it.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"sync"
	"syscall"

	"muster/frames"
	"muster/lock"
	"muster/registry"
)

var operations = map[string]func(args object) (object, error){
	"hello":            hello,
	"settle":           nothing,
	"reset":            nothing,
	"registry.read":    reading(readRows),
	"registry.find":    reading(findRow),
	"registry.numbers": reading(readNumbers),
	"registry.summary": reading(summarise),
	"registry.age":     readAge,
	"registry.add":     changing(addRow),
	"registry.set":     changing(setTokens),
	"registry.move":    changing(moveRow),
	"lock.add":         lockedAdd,
	"lock.increment":   lockedIncrement,
	"lock.owner":       reading(judgeOwner),
	"frames.sample":    sampleMessage,
	"frames.encode":    encodeFrame,
	"frames.decode":    decodeFrames,
	"frames.send":      sendFrames,
}

func hello(object) (object, error) {
	capabilities := []string{
		"pid", "clock", "zones", "provisioning", "stop", "lone-surrogates",
		"lock-file", "lock-settings", "lock-update", "lock-overlap", "lock-flock", "frame-limit",
	}
	if lock.KeepsACL {
		capabilities = append(capabilities, "lock-acl")
	}
	return object{
		"protocol":     1,
		"name":         "muster-go",
		"pid":          os.Getpid(),
		"profiles":     []string{"registry", "lock", "frames"},
		"capabilities": capabilities,
		"extensions":   []string{"inst", "envelope"},
	}, nil
}

func nothing(object) (object, error) { return object{}, nil }

// answer gives the reply to a request, without its id.
func answer(request object) (reply object) {
	defer func() {
		if cause := recover(); cause != nil {
			reply = object{"error": fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
	}()
	operation, known := operations[request.text("op")]
	if !known {
		return object{"error": "unknown op " + request.text("op")}
	}
	result, err := operation(asObject(request["args"]))
	var (
		refusal *registry.Refusal
		code    frames.Code
		errno   syscall.Errno
	)
	switch {
	case err == nil:
		return object{"result": result}
	case errors.As(err, &refusal):
		return object{"refused": refusal.Code, "message": refusal.Message}
	case errors.As(err, &code):
		return object{"refused": code}
	case errors.As(err, &errno):
		return object{"refused": "io-error", "message": err.Error()}
	default:
		return object{"error": err.Error()}
	}
}

func main() {
	input, output := bufio.NewReader(os.Stdin), json.NewEncoder(os.Stdout)
	var writing sync.Mutex
	for {
		line, err := input.ReadBytes('\n')
		if err != nil {
			return
		}
		request := parseRequest(line)
		go func() { // a paused change must not hold up the next request
			reply := answer(request)
			reply["id"] = request["id"]
			writing.Lock()
			defer writing.Unlock()
			if err := output.Encode(reply); err != nil {
				log.Fatal(err)
			}
		}()
	}
}
