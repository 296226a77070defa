"""The dashboard, the alerts and the autoscalers, against promtool and against what running servers export."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from pagelens import Unavailable
from pagelens_proto.errors import REASONS
from tests.k8s.containers import EMBEDDER, GATEWAY, Cluster
from tests.k8s.manifests import K8S, OVERLAYS, labels_of, of_kind, workloads
from tests.k8s.programs import output
from tests.support.processes import ROOT, Servers
from tests.support.samples import pdf

RULES = yaml.safe_load((K8S / "components/monitoring/alerts.yaml").read_text())["spec"]
ALERTS = [rule for group in RULES["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((K8S / "components/monitoring/dashboard.json").read_text())
ALERT_CASES = Path(__file__).with_name("alert_cases.yaml")

_SELECTOR = re.compile(r"\b([a-z_]\w*)\b(?!\s*\()(?:\{(.*?)\})?")
_MATCHER = re.compile(r'(\w+)\s*(=~|!~|!=|=)\s*"(.*?)"')
_GROUPING = re.compile(r"\b(?:by|on|without|ignoring)\s*\((.*?)\)")
_SHOWN = re.compile(r"\{\{\s*(?:\$labels\.)?(\w+)\s*\}\}")
_KEYWORDS = {"and", "or", "unless", "offset"}


def _queries():
    """Each expression, with the text that shows its labels."""
    queries = [(rule["expr"], rule["annotations"]["summary"]) for rule in ALERTS]
    for target in (target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])):
        expression = target["expr"].replace("$__rate_interval", "1m").replace("$namespace", "pagelens")
        queries.append((expression, target["legendFormat"]))
    for variable in DASHBOARD["templating"]["list"]:
        if listed := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            queries.append((f"count by ({listed[2]}) ({listed[1]})", ""))
    for scaler in of_kind("gpu-zero", "ScaledObject"):
        queries += [(trigger["metadata"]["query"], "") for trigger in scaler["spec"]["triggers"]]
    (rule,) = yaml.safe_load((K8S / "components/hpa/adapter-values.yaml").read_text())["rules"]["external"]
    for scaler in (scaler for overlay in OVERLAYS for scaler in of_kind(overlay, "HorizontalPodAutoscaler")):
        for name in (
            metric["external"]["metric"]["name"] for metric in scaler["spec"]["metrics"] if "external" in metric
        ):
            assert rule["seriesQuery"].startswith(name + "{")
            query = rule["metricsQuery"].replace("<<.Series>>", name)
            queries.append((query.replace("<<.LabelMatchers>>", 'namespace="pagelens"'), ""))
    return queries


def _unknown(expression, text, exported):
    """The metrics, labels and label values that are named and not exported."""
    unknown, labels = [], set()
    for metric, matchers in _SELECTOR.findall(_GROUPING.sub("()", expression)):
        if metric in _KEYWORDS:
            continue
        if metric not in exported:
            unknown.append(metric)
            continue
        labels |= exported[metric].keys()
        for label, operator, value in _MATCHER.findall(matchers):
            patterns = value.split("|") if "~" in operator else [re.escape(value)]
            known = exported[metric].get(label, ())
            unknown += [f"{label}={one}" for one in patterns if not any(re.fullmatch(one, seen) for seen in known)]
    named = {*re.findall(r"\w+", " ".join(_GROUPING.findall(expression))), *_SHOWN.findall(text)}
    return unknown + sorted(named - labels)


@pytest.fixture(scope="module")
def exported(tmp_path_factory, warm):
    """Metric, label, values: what Prometheus would hold after an upload, a search and the loss of a pod."""
    (monitor,) = (one["spec"] for one in of_kind("gpu", "PodMonitor"))
    assert [(one["port"], one["honorLabels"]) for one in monitor["podMetricsEndpoints"]] == [("metrics", True)]
    with Servers() as servers:
        cluster = Cluster("gpu", tmp_path_factory.mktemp("monitored"), servers, warm)
        pod, _ = cluster.start(EMBEDDER), cluster.start(GATEWAY)
        cluster.started(EMBEDDER)
        cluster.started(GATEWAY)
        lens = cluster.client(retry=False)
        lens.upload("report.pdf", pdf("Gross margin fell."))
        lens.search("margin")
        samples = {EMBEDDER: cluster.scrape(EMBEDDER)}
        lens.search("margin")  # so that a batch, and not a heartbeat, is next to find the pod gone
        pod.stop()
        with pytest.raises(Unavailable):
            lens.search("margin")
        samples[GATEWAY] = cluster.scrape(GATEWAY)
        assert "pagelens_collection_recall" in [family.name for family in cluster.families(GATEWAY)]
        assert not any("collection" in one.labels for one in cluster.scrape(GATEWAY, "http")), "clients reach that port"

    found = defaultdict(lambda: defaultdict(set))
    for name, some in samples.items():
        target = {"namespace": "pagelens", "pod": name, "job": labels_of(workloads("gpu")[name])[monitor["jobLabel"]]}
        for sample in some:
            for label, value in (target | sample.labels).items():
                found[sample.name][label].add(value)
    found["pagelens_calls_total"]["outcome"] |= REASONS.keys()  # each appears when it first happens
    found["pagelens_collection_recall"] = found["pagelens_collection_pages"]  # it appears with the first audit
    return dict(found)


def test_queries_name_only_what_the_servers_export(exported):
    assert {query: unknown for query, text in _queries() if (unknown := _unknown(query, text, exported))} == {}


def test_a_wrong_metric_label_or_value_would_be_noticed(exported):
    expression = 'sum by (pool) (pagelens_endpoints{state=~"healthy|sick", zone="a"}) / pagelens_pods'
    assert _unknown(expression, "{{gpu}}", exported) == ["state=sick", "zone=a", "pagelens_pods", "gpu", "pool"]


def test_the_manual_lists_each_metric_and_alert(exported):
    listed = set(re.findall(r"^\| `([pP]agelens\w+)`", (ROOT / "docs/kubernetes.md").read_text(), re.MULTILINE))
    metrics = {re.sub(r"_(bucket|count|sum)$", "", name) for name in exported if name.startswith("pagelens_")}
    assert listed == {name for name in metrics if not name.endswith("_created")} | {rule["alert"] for rule in ALERTS}


def test_every_query_is_valid_promql(tmp_path):
    rules = [{"record": f"query_{number}", "expr": query} for number, (query, _) in enumerate(_queries())]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "queries", "rules": rules}]}))
    assert f"{len(rules)} rules found" in output("promtool", "check", "rules", tmp_path / "rules.yaml")


def test_each_alert_fires_when_it_should_and_not_otherwise(tmp_path):
    (tmp_path / "rules.yaml").write_text(json.dumps(RULES))
    assert "SUCCESS" in output("promtool", "test", "rules", shutil.copy(ALERT_CASES, tmp_path))
    cases = [case for test in yaml.safe_load(ALERT_CASES.read_text())["tests"] for case in test["alert_rule_test"]]
    tried = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert tried == {(rule["alert"], fires) for rule in ALERTS for fires in (True, False)}


def test_panels_have_their_own_ids_and_places():
    panels = DASHBOARD["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    places = [panel["gridPos"] for panel in panels]
    cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
    assert len(set(cells)) == len(cells) and max(cells)[0] < 24
