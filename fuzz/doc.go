// Package fuzz tests daemonsudo from outside: fuzz targets, end-to-end and chaos
// suites against the built binary, and benchmarks. See docs/testing.md.
package fuzz
