"""Runs what the manifest and the unit would run, with their own arguments and environment."""

import re

import pytest
import yaml

from tests.http.stocked import bearing, scrape
from tests.support.product import ROOT
from tests.support.waiting import eventually


def pod_of(kind):
    manifests = yaml.safe_load_all((ROOT / "config/kubernetes.yaml").read_text())
    return next(each for each in manifests if each["kind"] == kind)["spec"]["template"]["spec"]


def environment(container, secret):
    return {
        each["name"]: each.get("value") or secret[each["valueFrom"]["secretKeyRef"]["key"]]
        for each in container["env"]
    }


def assert_closed_and_witnessed(server, cli, **settings):
    cli("tag", "create", "order", **settings)
    token = bearing(cli("token", "create", **settings).stdout.strip())
    assert server.get("/segment/order").status == 401
    assert server.get("/segment/order", headers=token).ids[0] < 10
    eventually(lambda: scrape(server, token)["segment_protection", "witnessed"])


def test_the_job_migrates_and_the_pods_pass_their_probes(cli, serve, postgres_url, redis_url):
    (job,), (pod,) = pod_of("Job")["containers"], pod_of("StatefulSet")["containers"]
    secret = {"stores": postgres_url, "witnesses": redis_url}
    cli(*job["args"], env=environment(job, secret))
    assert pod["args"][0] == "serve"
    server = serve(args=pod["args"][1:], env=environment(pod, secret))
    assert_closed_and_witnessed(server, cli, env=environment(pod, secret))
    probes = [
        pod[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")
    ]
    assert probes == ["/healthz", "/healthz", "/readyz"]
    assert [server.get(path).status for path in (*probes, "/ulid")] == [200, 200, 200, 401]
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert f"SEGMENT_DATA_DIR={pod['volumeMounts'][0]['mountPath']}\n" in dockerfile
    assert f"EXPOSE {pod['ports'][0]['containerPort']}\n" in dockerfile


def test_the_unit_finds_its_settings_and_stops_cleanly(
    serve, cli, postgres_url, redis_url, tmp_path
):
    unit = (ROOT / "config/segment-service.service").read_text()
    unit = unit.replace("%d", str(tmp_path)).replace("%S", str(tmp_path))
    credential = re.search("(?m)^LoadCredential=(.+):", unit)[1]
    (tmp_path / credential).write_text(f'stores = ["{postgres_url}"]\nwitnesses = ["{redis_url}"]')
    assert re.search("ExecStart=/.*/segment-service serve\n", unit)
    cli("migrate", env=(env := dict(re.findall(r"(?m)^Environment=(\w+)=(.*)", unit))))
    assert_closed_and_witnessed(server := serve(env=env), cli, env=env)
    assert server.stop() == 0


def test_the_compose_file_takes_an_outside_witness(serve, cli, postgres_url, redis_url):
    services = yaml.safe_load((ROOT / "config/compose.yaml").read_text())["services"]
    env = services["ids"]["environment"]
    assert re.search("@(.*)/", env["SEGMENT_STORES"])[1] in services["ids"]["depends_on"]
    assert env["SEGMENT_WITNESSES"].startswith("${WITNESS_URL:?")
    env |= {"SEGMENT_STORES": postgres_url, "SEGMENT_WITNESSES": redis_url}
    assert_closed_and_witnessed(serve(args=services["ids"]["command"][1:], env=env), cli, env=env)


@pytest.mark.parametrize("name", ["one-database.toml", "several-masters.toml"])
def test_a_recipe_works_as_pasted(name, serve, cli, new_store, tmp_path):
    """Only the databases' URLs are replaced, and the address, so as to open no public port."""
    text = (ROOT / "config" / name).read_text()
    text = re.sub(r'postgresql://[^\s"]+', lambda _: new_store("sqlite"), text)
    (tmp_path / name).write_text(text := text.replace("0.0.0.0", "127.0.0.1"))
    text = text.replace(f"--config {name}", f"--config {tmp_path / name}")
    *commands, last = map(str.split, re.findall(r"(?m)^# +segment-service ([^#\n]+)", text))
    printed = [cli(*words).stdout for words in commands]
    assert last[0] == "serve"
    server, token = serve(args=last[1:]), bearing(printed[-1].strip())
    assert server.get("/segment/order").status == 401
    assert server.get("/segment/order", headers=token).ids[0] < 10
    assert scrape(server, token)["segment_protection", "witnessed"] == 1


def test_the_stateful_set_has_a_headless_service():
    manifests = list(yaml.safe_load_all((ROOT / "config/kubernetes.yaml").read_text()))
    [name] = [each["spec"]["serviceName"] for each in manifests if each["kind"] == "StatefulSet"]
    services = {e["metadata"]["name"]: e["spec"] for e in manifests if e["kind"] == "Service"}
    assert services[name]["clusterIP"] == "None"
