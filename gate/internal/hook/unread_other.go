//go:build !linux && !darwin

package hook

import "os"

// unread is never reached here: no daemon runs, so no call waits.
func unread(*os.File) bool { return false }
