package web

import (
	"bytes"
	"net"
	"slices"
	"sync"
	"testing"
)

// A watchedConn hands over, when it is closed, a copy of each buffer that was
// filled from it.
type watchedConn struct {
	net.Conn
	left chan<- []byte

	mu     sync.Mutex
	filled [][]byte
}

func (c *watchedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.filled = append(c.filled, b[:n])
	return n, err
}

func (c *watchedConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left <- slices.Concat(c.filled...)
	return c.Conn.Close()
}

type watchedListener struct {
	net.Listener
	left chan []byte
}

func (l watchedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &watchedConn{Conn: conn, left: l.left}, err
}

func TestPasswordIsWipedFromTheConnection(t *testing.T) {
	f := start(t, Options{})
	b := f.signedInBrowser()
	b.header = map[string]string{"Connection": "close"}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	watched := watchedListener{l, make(chan []byte, 8)}
	go f.site.server.Serve(watched)

	for key, status := range map[string]int{b.key: 409, "": 401} {
		b.post("http://"+l.Addr().String()+"/password/1"+key, "password=canary").want(status)
		if left := <-watched.left; len(left) == 0 || bytes.Contains(left, []byte("canary")) {
			t.Errorf("after status %d the buffers hold %q", status, left)
		}
	}
}
