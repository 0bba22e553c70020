package host

// GrowStack gives a new goroutine, in one cheap step, the stack that a call
// needs. Left to itself it would copy a deep stack several times for each call.
//
//go:noinline
func GrowStack() { keep(new([12 << 10]byte)) }

//go:noinline
func keep(*[12 << 10]byte) {}
