"""A Spark Connect server, and a proxy that makes it as strict as a serverless one."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from pyspark.sql.connect import proto

from tests.platforms.s3_server import free_ports
from tests.processes.running import BIN, background, wait_for

_ALLOWED = re.compile(r"spark\.sql\.(ansi\.enabled|session\.timeZone|shuffle\.partitions)")
_NO_LIMITS = [(f"grpc.max_{way}_message_length", 128 << 20) for way in ("send", "receive")]


@contextmanager
def connect_server(folder, properties, **variables):
    """Yields its URL."""
    [port] = free_ports(1)
    properties = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 4,
        **properties,
    }
    command = [
        *("spark-submit", "--master", "local[2]"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *(f"--conf={key}={value}" for key, value in properties.items()),
        "spark-internal",
    ]
    log = folder / "server.log"
    with background(log, *command, **{"PYSPARK_PYTHON": BIN / "python", **variables}) as server:
        wait_for(lambda: "Spark Connect server started" in log.read_text(), server, log)
        yield f"sc://127.0.0.1:{port}"


def _refused(method, request):
    if method == "Config":
        operation = proto.ConfigRequest.FromString(request).operation
        keys = [*(pair.key for pair in operation.set.pairs), *operation.unset.keys]
        return next((key for key in keys if not _ALLOWED.fullmatch(key)), None)
    if method == "AnalyzePlan":
        kind = proto.AnalyzePlanRequest.FromString(request).WhichOneof("analyze")
        return kind if kind in ("persist", "unpersist") else None
    if method == "ExecutePlan":
        command = proto.ExecutePlanRequest.FromString(request).plan.command
        return "checkpoint" if command.HasField("checkpoint_command") else None
    return None


class Strict(grpc.GenericRpcHandler):
    def __init__(self, upstream):
        self.upstream, self.refusals, self.bytes_sent = upstream, [], 0

    def service(self, call):
        def checked(requests, context):
            for request in requests:
                self.bytes_sent += len(request)
                if what := _refused(call.method.rpartition("/")[2], request):
                    self.refusals.append(what)
                    context.abort(grpc.StatusCode.INTERNAL, f"{what} is not available here")
                yield request

        def forward(requests, context):
            try:
                yield from self.upstream.stream_stream(call.method)(
                    iter([*checked(requests, context)])
                )
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(forward)


@contextmanager
def strict_proxy(url):
    """Yields its URL, and what counts the refusals and the bytes."""
    with grpc.insecure_channel(url.removeprefix("sc://"), _NO_LIMITS) as upstream:
        server = grpc.server(
            ThreadPoolExecutor(16), [strict := Strict(upstream)], options=_NO_LIMITS
        )
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"sc://127.0.0.1:{port}", strict
        server.stop(0)
