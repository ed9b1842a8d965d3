// Speaks Muster's adapter protocol: one JSON request on each line of stdin, one reply on each line of stdout.
package main

import (
	"encoding/json"
	"errors"
	"os"
)

func hello(Args) (Object, error) {
	return Object{
		"protocol": 1,
		"name":     "my port",
		"spec":     "{{ spec }}",
		"pid":      os.Getpid(),
		"profiles": []string{"registry"},
		// Cases that need anything else are skipped: "zones", "provisioning", "stop".
		"capabilities": []string{"pid", "clock"},
	}, nil
}

var handlers = map[string]func(Args) (Object, error){
	"hello":            hello,
	"registry.read":    read,
	"registry.find":    find,
	"registry.numbers": numbers,
	"registry.age":     age,
	"registry.summary": summary,
	"registry.add":     add,
	"registry.set":     set,
	"registry.move":    move,
}

func main() {
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr // stdout is for replies alone
	for {
		var request struct {
			ID   int
			Op   string
			Args Args
		}
		if requests.Decode(&request) != nil {
			return
		}
		var refusal Refusal
		if result, err := handlers[request.Op](request.Args); errors.As(err, &refusal) {
			replies.Encode(Object{"id": request.ID, "refused": refusal})
		} else if err != nil {
			replies.Encode(Object{"id": request.ID, "error": err.Error()})
		} else {
			replies.Encode(Object{"id": request.ID, "result": result})
		}
	}
}
