package main

import (
	"time"

	"muster/lock"
	"muster/registry"
)

// reading makes an operation of a view of the table at `path`.
func reading(view func(*registry.Table, object) (object, error)) func(object) (object, error) {
	return func(args object) (object, error) {
		table, err := registry.Load(args.text("path"))
		if err != nil {
			return nil, err
		}
		return view(table, args)
	}
}

// changing makes an operation of a change to the table at `path`.
func changing(change func(*registry.Table, object) error) func(object) (object, error) {
	return func(args object) (object, error) {
		return object{}, lock.Update(args.text("path"), lock.Defaults, func(table *registry.Table) error {
			return change(table, args)
		})
	}
}

// process is the one that the port acts as. A pretended process has no inst.
func (o object) process() registry.Process {
	if pid := int(o.integer("pid")); pid != lock.Self().PID {
		return registry.Process{PID: pid}
	}
	return lock.Self()
}

func (o object) now() time.Time { return time.UnixMilli(o.integer("now")) }

func (o object) tokens() map[string]string {
	tokens := map[string]string{}
	for key, value := range asObject(o["tokens"]) {
		tokens[key] = value.(string)
	}
	return tokens
}

func rowView(row registry.Row, keys []any) object {
	tokens := object{}
	for _, key := range keys {
		if value := row.Token(key.(string)); value != "" {
			tokens[key.(string)] = value
		}
	}
	return object{"wid": row.Wid, "started_at": row.StartedAt, "status": row.Status, "tokens": tokens}
}

func readRows(table *registry.Table, args object) (object, error) {
	views := []object{}
	for _, row := range table.Rows() {
		views = append(views, rowView(row, args.list("keys")))
	}
	return object{"rows": views}, nil
}

func findRow(table *registry.Table, args object) (object, error) {
	row, found := table.Find(args.text("wid"))
	return object{"row": orNull(rowView(row, args.list("keys")), found)}, nil
}

func readNumbers(table *registry.Table, args object) (object, error) {
	row, _ := table.Find(args.text("wid"))
	owner, known := row.Owner()
	return object{"owner": orNull(owner.PID, known), "retries": orNull(row.Retries())}, nil
}

func summarise(table *registry.Table, args object) (object, error) {
	summary := table.Summary(args.process())
	return object{"total": summary.Total, "by_status": summary.ByStatus, "by_state": summary.ByState}, nil
}

func readAge(args object) (object, error) {
	zone, err := time.LoadLocation(args.text("zone"))
	if err != nil {
		return nil, err
	}
	at, readable := registry.ParseStamp(args.text("stamp"), zone)
	reached := orNull(registry.Reached(args.text("stamp"), zone, args.now(), args.integer("limit_ms")))
	return object{"at": orNull(at.UnixMilli(), readable), "reached": reached}, nil
}

func addRow(table *registry.Table, args object) error {
	return table.Add(args.process(), args.now(), args.text("wid"), registry.Status(args.text("status")), args.tokens())
}

func setTokens(table *registry.Table, args object) error {
	return table.Set(args.process(), args.text("wid"), args.tokens())
}

func moveRow(table *registry.Table, args object) error {
	event := registry.Event(args.text("event"))
	return table.Move(args.process(), args.now(), args.text("wid"), event, args.text("reason"))
}
