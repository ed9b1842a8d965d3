package frames

import (
	"math"
	"unicode/utf8"
)

// Message is an envelope (FRM-14). Its values are nil, bool, string, int, int64, float64, []any and map[string]any.
// In a decoded message, `version` and `seq` are int64, and all other numbers are float64.
type Message = map[string]any

// Side is one end of a connection.
type Side string

// The two sides.
const (
	Supervisor Side = "supervisor"
	Worker     Side = "worker"
)

const (
	version   = 1
	maxDepth  = 64
	maxNumber = 1<<53 - 1
)

// A check says whether a value is of some kind. A shape has one for each key of an object.
type (
	check = func(any) bool
	shape map[string]check
)

var envelope = shape{
	"version":    isInteger,
	"type":       isString,
	"worker_id":  isID,
	"request_id": isAny, // the type decides
	"seq":        func(value any) bool { return isInteger(value) && number(value) >= 0 },
	"payload":    isAny,
}

var rejection = shape{"target_request_id": isID, "approval_id": isID, "feedback": isString}

// types is the table of FRM-17.
var types = map[string]struct {
	sender    Side
	requestID check
	payload   shape
}{
	"run_turn":         {Supervisor, isID, shape{"text": isString}},
	"cancel_turn":      {Supervisor, isID, shape{"target_request_id": isID}},
	"approve":          {Supervisor, isID, shape{"target_request_id": isID, "approval_id": isID}},
	"reject":           {Supervisor, isID, rejection},
	"shutdown":         {Supervisor, isNull, shape{}},
	"ready":            {Worker, isNull, shape{"token": isID}},
	"heartbeat":        {Worker, isNull, shape{}},
	"event":            {Worker, isID, shape{"kind": isID, "data": isAny}},
	"approval_request": {Worker, isID, shape{"approval_id": isID, "plan": isString}},
	"turn_completed":   {Worker, isID, shape{"reply": isString}},
	"turn_failed":      {Worker, isID, shape{"error": isString}},
	"turn_cancelled":   {Worker, isID, shape{}},
	"stopped":          {Worker, isNull, shape{}},
}

func isAny(any) bool           { return true }
func isNull(value any) bool    { return value == nil }
func isString(value any) bool  { _, ok := value.(string); return ok }
func isID(value any) bool      { return isString(value) && value != "" }
func isInteger(value any) bool { return number(value) == math.Trunc(number(value)) }

// number gives NaN, which fails every comparison, for a value that is no number.
func number(value any) float64 {
	switch value := value.(type) {
	case float64:
		return value
	case int:
		return float64(value)
	case int64:
		return float64(value)
	}
	return math.NaN()
}

// fits says whether value is an object with exactly these keys. A nil map is not: it is written as null.
func (s shape) fits(value any) bool {
	object, _ := value.(map[string]any)
	for key, fits := range s {
		if member, present := object[key]; !present || !fits(member) {
			return false
		}
	}
	return object != nil && len(object) == len(s)
}

// toMessage checks a portable value (FRM-14 to FRM-17), and gives a copy whose integers are written as plain digits.
func toMessage(value any) (Message, error) {
	if !envelope.fits(value) {
		return nil, InvalidMessage
	}
	object := value.(map[string]any)
	rule, known := types[object["type"].(string)]
	switch {
	case number(object["version"]) != version:
		return nil, WrongVersion
	case !known:
		return nil, UnknownType
	case !rule.requestID(object["request_id"]):
		return nil, InvalidMessage
	case !rule.payload.fits(object["payload"]):
		return nil, InvalidPayload
	}
	message := Message{}
	for key, member := range object {
		message[key] = member
	}
	message["version"], message["seq"] = int64(version), int64(number(object["seq"]))
	return message, nil
}

// portable says whether every JSON library would read value alike (FRM-10, FRM-19). The depth also ends a cycle.
func portable(value any, depth int) bool {
	switch value := value.(type) {
	case nil, bool:
		return true
	case string:
		return utf8.ValidString(value)
	case []any:
		for _, element := range value {
			if depth > maxDepth || !portable(element, depth+1) {
				return false
			}
		}
	case map[string]any:
		for key, member := range value {
			if depth > maxDepth || !utf8.ValidString(key) || !portable(member, depth+1) {
				return false
			}
		}
	default:
		return math.Abs(number(value)) <= maxNumber
	}
	return depth <= maxDepth
}
