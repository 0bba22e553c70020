package mcp

import (
	"bytes"
	"io"
	"slices"
)

// FromServer relays the server's output, unchanged, until it ends or the
// client stops taking it. It reads each line only to see which call it answers.
func (r *Relay) FromServer(server io.Reader) error {
	for line, long := range lines(server) {
		if long {
			id := idAtEnds(line)
			if id == nil || member(line, "method") != nil {
				id = []byte("null")
			}
			line = append(errorReply(id, codeInternal, "daemonsudo did not relay a line from the server: "+errTooLong.Error()), '\n')
		}
		objects := [][]byte{line}
		if starts(line, '[') {
			objects = slices.Collect(elements(line))
		}
		var reports []func()
		for _, object := range objects {
			if c, end := r.answered(object); c != nil {
				if long {
					end = Ending{Forwarded: true, Reason: "the reply was dropped: " + errTooLong.Error()}
				}
				reports = append(reports, func() {
					end.Reply = bytes.Clone(end.Reply)
					c.done(end)
				})
			}
		}
		// Relay first: hashing a large reply takes longer than passing it on.
		r.toClient.Lock()
		_, err := r.toClient.w.Write(line)
		for _, report := range reports {
			report()
		}
		r.toClient.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// answered closes the request that a server's message answers. If that is a
// forwarded call, it returns the call and its ending.
func (r *Relay) answered(object []byte) (*call, Ending) {
	var id, result, failure []byte
	for key, value := range members(object) {
		switch key {
		case "id":
			id = value
		case "result":
			result = value
		case "error":
			failure = value
		case "method":
			return nil, Ending{} // the server's own request, with an id of its own
		}
	}
	if id == nil || result == nil && failure == nil {
		return nil, Ending{}
	}
	end := Ending{Forwarded: true, Reply: result}
	if failure != nil && string(failure) != "null" {
		end.Reply, end.Failed = failure, true
	}
	var name, initializeName string
	for key, value := range members(result) {
		switch key {
		case "isError":
			end.Failed = end.Failed || string(value) == "true"
		case "resultType":
			end.InputRequired = text(value) == "input_required"
		case "serverInfo":
			initializeName = text(member(value, "name"))
		case "_meta":
			name = text(member(value, metaPrefix+"serverInfo", "name"))
		}
	}

	key := idKey(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.others[key] && name == "" {
		name = initializeName
	}
	if r.server == "" {
		r.server = name
	}
	delete(r.others, key)
	c := r.calls[key]
	if c == nil || c.done == nil {
		return nil, Ending{}
	}
	delete(r.calls, key)
	return c, end
}
