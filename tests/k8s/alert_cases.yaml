# For promtool. A case with no exp_alerts expects silence.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'pagelens_disk_bytes{namespace="pagelens"}', values: 100x9 stale 100x29 stale}
      - {series: 'pagelens_free_disk_bytes{namespace="pagelens"}', values: 20x19 10x20}
    alert_rule_test:
      - {alertname: PagelensGatewayDown, eval_time: 10m} # a restart
      - alertname: PagelensGatewayDown
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: pagelens}
            exp_annotations: {summary: "The gateway is down, or is not scraped."}
      - {alertname: PagelensDiskFilling, eval_time: 25m}
      - alertname: PagelensDiskFilling
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: pagelens}
            exp_annotations: {summary: Under 15% of the gateway's volume is free.}

  - interval: 1m
    input_series:
      - {series: 'pagelens_backlog_inputs{model="down"}', values: 5x20}
      - {series: 'pagelens_endpoints{model="down", state="healthy"}', values: 0x20}
      - {series: 'pagelens_endpoints{model="down", state="cooling"}', values: 2x20}
      - {series: 'pagelens_backlog_inputs{model="idle at zero"}', values: 0x20}
      - {series: 'pagelens_endpoints{model="idle at zero", state="healthy"}', values: 0x20}
      - {series: 'pagelens_backlog_inputs{model="waking"}', values: 5x20}
      - {series: 'pagelens_endpoints{model="waking", state="healthy"}', values: 0x7 1x12}
    alert_rule_test:
      - {alertname: PagelensPoolDown, eval_time: 7m}
      - alertname: PagelensPoolDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, model: down}
            exp_annotations: {summary: "Work waits for down, and no embedder of it is healthy."}

  # The caller's own mistakes, and pods that push back on the gateway, are no alarm.
  - interval: 1m
    input_series:
      - {series: 'pagelens_calls_total{method="Gateway.Search", outcome="OK"}', values: 0+100x40}
      - {series: 'pagelens_calls_total{method="Gateway.Search", outcome="BAD_KEY"}', values: 0+100x40}
      - {series: 'pagelens_calls_total{method="Gateway.Search", outcome="NO_EMBEDDER"}', values: 0x20 50+50x19}
      - {series: 'pagelens_calls_total{method="Gateway.Embed", outcome="OK"}', values: 0+100x40}
      - {series: 'pagelens_calls_total{method="Gateway.Embed", outcome="BUSY"}', values: 0x20 50+50x19}
      - {series: 'pagelens_calls_total{method="Embedder.Embed", outcome="BUSY"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: PagelensCallsFailing, eval_time: 20m}
      - alertname: PagelensCallsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, method: Gateway.Search}
            exp_annotations: {summary: Over 5% of Gateway.Search calls fail through no fault of the caller.}
      - {alertname: PagelensRefusingWork, eval_time: 30m}
      - alertname: PagelensRefusingWork
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, method: Gateway.Embed}
            exp_annotations: {summary: Over 5% of Gateway.Embed calls are refused because a queue is full.}

  - interval: 1m
    input_series:
      - {series: 'pagelens_calls_total{method="Gateway.Upload", outcome="STORAGE"}', values: _x5 1x24 2x5}
    alert_rule_test:
      - alertname: PagelensStorageFailing
        eval_time: 6m # the first failure ever
        exp_alerts: &storage
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The gateway's disk is full or failing, or its data is damaged."}
      - {alertname: PagelensStorageFailing, eval_time: 25m}
      - {alertname: PagelensStorageFailing, eval_time: 32m, exp_alerts: *storage}

  - interval: 1m
    input_series:
      - {series: 'pagelens_endpoints{namespace="a", model="m", state="healthy"}', values: 2x29 0x10}
      - {series: 'pagelens_endpoint_healthy{namespace="a", model="m", endpoint="once"}', values: 1x4 0 1x23 0x10}
      - {series: 'pagelens_endpoint_healthy{namespace="a", model="m", endpoint="removed"}', values: 0x8 stale}
      - series: 'pagelens_endpoint_healthy{namespace="a", model="m", endpoint="flapping"}'
        values: 0x3 1 0x3 1 0x3 1 0x25
    alert_rule_test:
      - alertname: PagelensEmbedderFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, model: m, endpoint: flapping}
            exp_annotations: {summary: The embedder at flapping is out most of the time.}
      - {alertname: PagelensEmbedderFailing, eval_time: 40m} # scaled to zero

  - interval: 1m
    input_series:
      - {series: 'pagelens_call_seconds_bucket{method="Gateway.Search", le="1.0"}', values: 0+100x15 1590+90x19}
      - {series: 'pagelens_call_seconds_bucket{method="Gateway.Search", le="2.5"}', values: 0+100x35}
      - {series: 'pagelens_call_seconds_bucket{method="Gateway.Search", le="+Inf"}', values: 0+100x35}
      - {series: 'pagelens_embedder_fallback{pod="fast"}', values: 0x35}
      - {series: 'pagelens_embedder_fallback{pod="slow"}', values: 1x35}
    alert_rule_test:
      - {alertname: PagelensSearchSlow, eval_time: 15m}
      - alertname: PagelensSearchSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: One search in a hundred takes over a second.}
      - {alertname: PagelensSlowPath, eval_time: 5m}
      - alertname: PagelensSlowPath
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, pod: slow}
            exp_annotations: {summary: The model on slow is not on its fastest path.}

  - interval: 1m
    input_series:
      - {series: 'pagelens_collection_recall{collection="low"}', values: 0.97x40}
      - {series: 'pagelens_collection_recall{collection="recovered"}', values: 0.97x19 0.995x20}
      - {series: 'pagelens_collection_recall{collection="on target"}', values: 0.99x40}
    alert_rule_test:
      - {alertname: PagelensRecallLow, eval_time: 15m}
      - alertname: PagelensRecallLow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, collection: low}
            exp_annotations: {summary: Searches of low miss over 1% of what an exact search finds.}
