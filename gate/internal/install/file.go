package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// replaceFile gives path that text in one step, unless it has it. A symbolic
// link stays one, and the file keeps its mode.
func replaceFile(path string, text []byte) (changed bool, err error) {
	mode := fs.FileMode(0o600)
	if _, err := os.Lstat(path); err == nil {
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return false, fmt.Errorf("the settings are a link that leads nowhere: %w", err)
		}
		if old, err := os.ReadFile(path); err != nil || bytes.Equal(old, text) {
			return false, err
		}
		info, err := os.Stat(path)
		if err != nil {
			return false, err
		}
		if mode = info.Mode().Perm(); mode&0o200 == 0 {
			return false, fmt.Errorf("%s is read-only\nmake it writable, or edit it by hand (--print shows our entry)", path)
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return false, err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".daemonsudo-*.tmp")
	if err != nil {
		return false, err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(text)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err != nil {
		return false, err
	}
	return true, os.Rename(f.Name(), path)
}
