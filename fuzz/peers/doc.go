// Package peers tests daemonsudo against other people's code: the official MCP
// clients and servers, a YAML library, a shell parser and a browser. It is a
// module of its own so that none of that code is a dependency of the product.
//
// Run "npm ci" in this folder first, then "go test ./...".
package peers
