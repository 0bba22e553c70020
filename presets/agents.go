package presets

import _ "embed" // for the extension's files

// PiExtension is the Pi extension, into which install writes its pinned command.
//
//go:embed pi/index.ts
var PiExtension []byte

// PiSudo is the extension's sudo_exec tool, which it imports as ./sudo.ts.
//
//go:embed pi/sudo.ts
var PiSudo []byte
