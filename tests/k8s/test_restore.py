"""`k8s/restore`, with a stand-in for kubectl that runs the pod's commands here."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pagelens import Client
from tests.k8s.manifests import K8S
from tests.support.processes import environment
from tests.support.samples import unit_vectors

KUBECTL = r"""#!/usr/bin/env bash
echo "$2 ${!#}" | head -1 >>"$VOLUME.log"
script=${!#}
[[ $2 != exec ]] || sh -ec "${script/cd \/data/cd $VOLUME}"
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the pod's commands are GNU's")
def test_only_a_sound_backup_takes_the_place_of_the_data(tmp_path):
    volume, backup = tmp_path / "volume", tmp_path / "backup"
    (tmp_path / "kubectl").write_text(KUBECTL)
    (tmp_path / "kubectl").chmod(0o755)
    with Client(data=volume / "pagelens") as lens:
        lens.put_vectors("before", [unit_vectors(0, 2)])
        lens.backup(backup)
        lens.put_vectors("after", [unit_vectors(1, 2)])

    def restore():
        path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run([K8S / "restore", backup], env=environment(PATH=path, VOLUME=str(volume)))
        assert (tmp_path / "volume.log").read_text().endswith("scale --replicas=1\n")
        with Client(data=volume / "pagelens") as lens:
            return done.returncode, [one.document for one in lens.documents()], len(list(volume.iterdir()))

    (segment,) = (backup / "segments").iterdir()
    sound = segment.read_bytes()
    segment.write_bytes(bytes(len(sound)))
    assert restore() == (1, ["after", "before"], 1)
    segment.write_bytes(sound)
    assert restore() == (0, ["before"], 2)
