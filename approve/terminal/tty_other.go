//go:build !linux && !darwin

package terminal

import (
	"errors"
	"os"
)

func openTTY(*os.File) (device, error) { return nil, errors.ErrUnsupported }
