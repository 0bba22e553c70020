package web

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/http"
	"net/url"

	"github.com/daemonsudo/daemonsudo/approve"
)

// promptPrefix tells a password prompt's card from its call's.
const promptPrefix = "password-"

// takesPasswords reports whether a sudo password may be typed in v's browser.
// The page is plain HTTP, so one must never cross a network.
func (s *Server) takesPasswords(r *http.Request, v viewer) bool {
	return v.key != "" && !s.options.System && fromLoopback(r)
}

func promptView(v viewer, c approve.Card) *cardView {
	view := layOut(&c, c.Lines())
	view.ID, view.Password = promptPrefix+c.ID, true
	view.Target = "/password/" + url.PathEscape(c.ID) + v.query()
	return view
}

// takePassword reads the form itself: net/http would keep the password in
// strings, which cannot be wiped.
func (s *Server) takePassword(w http.ResponseWriter, r *http.Request, v viewer) {
	w.Header().Set("Connection", "close") // let go of the connection's buffer
	if !s.takesPasswords(r, v) {
		fail(w, r, v, http.StatusForbidden, "a password can be typed only on the daemon's own machine")
		return
	}
	body := make([]byte, maxForm+1)
	defer clear(body)
	n, _ := io.ReadFull(r.Body, body)
	var password []byte
	ok := int64(n) == r.ContentLength
	if ok && !r.URL.Query().Has("decline") {
		password, ok = passwordIn(body[:n])
	}
	if !ok {
		fail(w, r, v, http.StatusBadRequest, "the form is malformed or too large")
		return
	}
	if err := s.options.Queue.GivePassword(r.PathValue("id"), password); err != nil {
		fail(w, r, v, http.StatusConflict, err.Error())
		return
	}
	backToQueue(w, r, v)
}

// passwordIn decodes, in place, a form whose one field is "password".
func passwordIn(form []byte) (password []byte, ok bool) {
	value, ok := bytes.CutPrefix(form, []byte("password="))
	if !ok || bytes.ContainsRune(value, '&') {
		return nil, false
	}
	password = form[:0]
	for i := 0; i < len(value); i++ {
		switch value[i] {
		case '+':
			password = append(password, ' ')
		case '%':
			var err error
			if password, err = hex.AppendDecode(password, value[i+1:min(i+3, len(value))]); err != nil || i+3 > len(value) {
				return nil, false
			}
			i += 2
		default:
			password = append(password, value[i])
		}
	}
	return password, true
}
