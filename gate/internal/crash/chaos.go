//go:build chaos

package crash

import "os"

const variable = "DAEMONSUDO_CRASH"

// At kills this process if the environment names the step.
func At(step string) {
	if os.Getenv(variable) == step {
		self, _ := os.FindProcess(os.Getpid())
		self.Kill()
		select {}
	}
}

// Environ returns what a daemon must inherit to crash too.
func Environ() []string { return []string{variable + "=" + os.Getenv(variable)} }
