package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"github.com/daemonsudo/daemonsudo/gate/internal/wire"
	"github.com/daemonsudo/daemonsudo/mcp"
)

// Serve is the toy server: invoices in memory, and no care of its own.
func Serve() {
	var mu sync.Mutex
	unpaid := map[string]int{"INV-17": 120, "INV-18": 4800}
	schema := json.RawMessage(`{"type":"object"}`)
	mcp.Server{
		Name: "billing", Version: wire.Release,
		Tools: []mcp.Tool{
			{Name: "list_invoices", Description: "List the unpaid invoices.", InputSchema: schema},
			{Name: "pay_invoice", Description: "Pay an invoice.", InputSchema: schema},
			{Name: "drop_invoices", Description: "Delete every invoice.", InputSchema: schema},
		},
		Call: func(_ context.Context, r *mcp.Request) mcp.Result {
			mu.Lock()
			defer mu.Unlock()
			var args struct{ Invoice string }
			json.Unmarshal(r.Arguments, &args)
			switch r.Tool {
			case "pay_invoice":
				delete(unpaid, args.Invoice)
			case "drop_invoices":
				clear(unpaid)
			}
			list, _ := json.Marshal(unpaid)
			return mcp.Result{Text: fmt.Sprintf("unpaid: %s", list)}
		},
	}.Serve(context.Background(), os.Stdin, os.Stdout)
}
