package workloads

import (
	"context"
	"strings"

	"github.com/streamrig/streamrig/workloads/internal/driver"
	"github.com/streamrig/streamrig/workloads/internal/driver/kafkalean"
	"github.com/streamrig/streamrig/workloads/internal/driver/kafkastock"
	"github.com/streamrig/streamrig/workloads/internal/driver/ledgers"
	"github.com/streamrig/streamrig/workloads/internal/driver/pulsarlean"
	"github.com/streamrig/streamrig/workloads/internal/driver/pulsarstock"
	"github.com/streamrig/streamrig/workloads/internal/spec"
)

// connect picks the driver for a target that is running.
func connect(ctx context.Context, t spec.Target, client string, options driver.Options) (driver.Driver, error) {
	options.Access = t.Access
	switch {
	case t.Scheme == spec.Bookie:
		return ledgers.New(ctx, strings.Split(t.Addr, ","), options)
	case t.Scheme == spec.Kafka && client == spec.Stock:
		return kafkastock.New(ctx, t.Addr, options)
	case t.Scheme == spec.Kafka:
		return kafkalean.New(ctx, t.Addr, options)
	case client == spec.Stock:
		return pulsarstock.New(ctx, t.Addr, t.AdminURL, options)
	}
	return pulsarlean.New(ctx, t.Addr, t.AdminURL, options)
}
