// Package bench measures the built binary beside a direct connection, a bare
// fsync and other gates. Run .ci/bench, and see docs/speed.md for the method.
package bench
