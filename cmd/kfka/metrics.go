package main

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkaotel"
)

// newMetrics returns hooks, and the page that shows Prometheus what they measure.
func newMetrics(log string) (kfka.Hooks, http.Handler, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo())
	if err != nil {
		return kfka.Hooks{}, nil, err
	}
	hooks, err := kfkaotel.Hooks(kfkaotel.Options{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)), Log: log})
	return hooks, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), err
}
