import json
import sys
from pathlib import Path

from tests.processes.running import ROOT, process, succeed

AIRFLOW = Path(sys.prefix, "airflow/bin/airflow")


def airflow_in(home, master, deploy_mode="client", **own):
    """A function that runs the DAG for one night."""
    spark = {"conn_type": "spark", "host": master, "extra": {"deploy-mode": deploy_mode}}
    variables = {
        "AIRFLOW_HOME": home,
        "AIRFLOW__CORE__DAGS_FOLDER": ROOT / "dags",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps(spark),
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": "",
    } | own
    succeed(AIRFLOW, "db", "migrate", **variables)

    def night(day, params, **more):
        command = [AIRFLOW, "dags", "test", "topicscan_nightly", f"2025-02-0{day}"]
        return process(*command, "--conf", json.dumps(params), cwd=home, **variables | more)

    return night
