"""Every overlay on a real kube-apiserver. It has no nodes, so nothing is scheduled."""

import copy
import json
import secrets
import subprocess
from contextlib import ExitStack

import pytest
import trustme
import yaml

from tests.k8s.manifests import K8S, built, each_overlay, keys, name_of, of_kind, pod_of, workloads
from tests.k8s.programs import attempt, program
from tests.support.processes import free_address, wait_until

# Their definitions come with KEDA and the Prometheus Operator, which this server does not have.
CUSTOM = {"ScaledObject", "PodMonitor", "PrometheusRule"}


@pytest.fixture(scope="module")
def apply(tmp_path_factory):
    """Applies resources as a dry run, which validates and admits them and stores nothing."""
    etcd, api_server, _ = map(program, ["etcd", "kube-apiserver", "kubectl"])
    folder, token, authority = tmp_path_factory.mktemp("api-server"), secrets.token_hex(), trustme.CA()
    store, peers, api = f"http://{free_address()}", f"http://{free_address()}", free_address()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    (folder / "tokens").write_text(f"{token},tester,1,system:masters\n")
    config = {
        "clusters": [{"name": "test", "cluster": {"server": f"https://{api}", "certificate-authority": "ca.crt"}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    commands = {
        etcd: f"""--data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store}
            --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}""",
        api_server: f"""--etcd-servers={store} --bind-address=127.0.0.1 --secure-port={api.partition(":")[2]}
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
            --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens
            --service-account-key-file=tls.key --service-account-signing-key-file=tls.key
            --service-account-issuer=test --disable-admission-plugins=ServiceAccount""",
    }

    def kubectl(*arguments, **options):
        return attempt("kubectl", "--kubeconfig=kubeconfig", "--cache-dir=cache", *arguments, cwd=folder, **options)

    def apply(resources, dry_run="server"):
        flags = ["--server-side", "--validate=strict", "--warnings-as-errors", f"--dry-run={dry_run}", "-f-"]
        return kubectl("apply", *flags, input=json.dumps({"apiVersion": "v1", "kind": "List", "items": resources}))

    with ExitStack() as stack:
        log, processes = stack.enter_context((folder / "log").open("w")), []
        for command, flags in commands.items():
            processes.append(subprocess.Popen([command, *flags.split()], cwd=folder, stdout=log, stderr=log))
            stack.enter_context(processes[-1])
            stack.callback(processes[-1].kill)

        def ready():
            assert all(process.poll() is None for process in processes), (folder / "log").read_text()[-3000:]
            return kubectl("get", "--raw=/readyz").returncode == 0

        wait_until(ready, 120)
        created = apply([yaml.safe_load((K8S / "namespace.yaml").read_text())], dry_run="none")
        assert created.returncode == 0, created.stderr
        yield apply


def _pod(workload):
    """What the workload's controller would create. Only pods are held to the namespace's security standard."""
    spec = copy.deepcopy(pod_of(workload))
    for name in map(name_of, workload["spec"].get("volumeClaimTemplates", [])):
        spec["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    return {"apiVersion": "v1", "kind": "Pod", "metadata": workload["metadata"], "spec": spec}


def _autoscaler(scaler):
    """The part of a ScaledObject that KEDA hands on to Kubernetes."""
    given = scaler["spec"]
    spec = given["advanced"]["horizontalPodAutoscalerConfig"] | {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", **given["scaleTargetRef"]},
        "maxReplicas": given["maxReplicaCount"],
    }
    kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    return kind | {"metadata": scaler["metadata"], "spec": spec}


@each_overlay
def test_the_api_server_accepts_the_overlay_and_its_pods(apply, overlay):
    resources = [keys(), *(one for one in built(overlay) if one["kind"] not in CUSTOM)]
    resources += [*map(_pod, workloads(overlay).values()), *map(_autoscaler, of_kind(overlay, "ScaledObject"))]
    done = apply(resources)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("server dry run") == len(resources)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"readOnlyRoot": True}, "readOnlyRoot"), ({"runAsUser": 0}, 'violates PodSecurity "restricted')],
)
def test_the_api_server_would_notice_a_mistake(apply, change, complaint):
    pod = _pod(workloads("cpu")["pagelens-gateway"])
    pod["spec"]["containers"][0]["securityContext"] |= change
    done = apply([pod])
    assert done.returncode != 0 and complaint in done.stderr
