import json
import re
from pathlib import Path

from tests.processes.running import ROOT, succeed


def test_the_compose_file_is_valid_local_and_without_secrets():
    described = succeed("docker-compose", "config", "--format", "json", cwd=ROOT).out
    services = json.loads(described)["services"]
    assert set(services) == {"master", "worker", "airflow"}
    assert services["worker"]["deploy"]["replicas"] == 2
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert (
        json.loads(services["airflow"]["environment"]["AIRFLOW_CONN_SPARK_DEFAULT"])["port"] == 7077
    )

    # Compose itself does not look for the Dockerfile, nor for what that copies.
    for build in (service["build"] for service in services.values()):
        dockerfile = Path(build["context"], build["dockerfile"]).read_text()
        for source in re.findall(r"^COPY (\S+)", dockerfile, re.MULTILINE):
            assert (ROOT / source).exists()
        assert not re.search("password|secret|token", described + dockerfile, re.IGNORECASE)
