# Values for prometheus-adapter's Helm chart. Not a Kubernetes object.
rules:
  external:
    - seriesQuery: pagelens_backlog_inputs{namespace!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
      metricsQuery: sum(avg_over_time(<<.Series>>{<<.LabelMatchers>>}[1m]))
