import pickle
import re

import pytest

from pagelens_proto import errors
from pagelens_proto.cores import usable_cores
from pagelens_proto.v1 import common_pb2
from tests.support.processes import ROOT


def test_each_reason_has_the_status_code_that_the_proto_documents():
    text = (ROOT / "proto/pagelens/v1/common.proto").read_text()
    documented = {name: code for code, name in re.findall(r"// ([A-Z_]+)\. .*\n(?: *//.*\n)* *REASON_(\w+)", text)}
    assert documented == {reason: code.name for reason, (_, code) in errors.REASONS.items()}
    assert len(documented) == len(common_pb2.Reason.keys())


def test_an_error_keeps_its_reason_between_processes_and_in_a_result():
    error = errors.InvalidInput("locked", "PASSWORD")
    for copy in (pickle.loads(pickle.dumps(error)), errors.from_message(errors.to_message(error))):
        assert (type(copy), str(copy), copy.reason) == (errors.InvalidInput, "locked", "PASSWORD")
    assert errors.from_message(common_pb2.Error(reason=999, message="from a newer server")).reason == "UNSPECIFIED"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "450000 100000\n"}, 4),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
    ],
)
def test_threads_follow_the_containers_limit(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores
