"""Starts a workflow on a Convoke server, follows it and prints its result. docs/api.md says how to set it up."""

import os
import sys
import uuid
from pathlib import Path

import grpc
from convoke.v1 import control_pb2 as api
from convoke.v1 import control_pb2_grpc, journal_pb2, run_pb2

address, path = sys.argv[1], Path(sys.argv[2])
token = [("authorization", f"Bearer {os.environ['CONVOKE_TOKEN']}")]

# For https, use grpc.secure_channel(address, grpc.ssl_channel_credentials(), options).
options = [("grpc.max_receive_message_length", -1)]
with grpc.insecure_channel(address, options) as channel:
    control = control_pb2_grpc.ControlServiceStub(channel)
    start = api.StartRunRequest(
        workflow=api.WorkflowSource(script=journal_pb2.Script(path=path.name, source=path.read_text("utf-8"))),
        cwd=os.getcwd(),
        options=api.RunOptions(headless=True, dry_run="--dry-run" in sys.argv),
        idempotency_key=str(uuid.uuid4()),
    )
    run_id = control.StartRun(start, metadata=token).run.run_id

    for news in control.WatchRun(api.WatchRunRequest(run_id=run_id), metadata=token):
        for event in news.events:
            if event.HasField("agent"):
                print(event.agent.label, run_pb2.AgentStatus.Name(event.agent.status), file=sys.stderr)

    run = control.GetRun(api.GetRunRequest(run_id=run_id), metadata=token).run

if run.HasField("result_json"):
    print(run.result_json)
for failed in run.failures:
    print(f"{failed.label} failed: {failed.failure.message}", file=sys.stderr)
if run.status != run_pb2.RUN_STATUS_COMPLETED or run.failures:
    sys.exit(f"{run_id}: {run_pb2.RunStatus.Name(run.status)}, {len(run.failures)} failures. {run.error.message}")
