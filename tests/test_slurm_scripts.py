"""The Slurm scripts, with stand-ins for Slurm's commands."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "scripts").glob("slurm_*.sh"))
# A step that is warned asks for its shell to be signalled, and ends only when it is stopped.
STAND_INS = {
    "srun": """
        [[ $WARNED ]] || exit $STATUS
        trap 'sleep 0.1; echo saved >> log; exit $STATUS' TERM
        echo $$ > step; kill -$WARNED $PPID
        for _ in {1..1000}; do sleep 0.01; done
    """,
    "scancel": '[[ $* == "--signal=TERM 7" ]] && kill -TERM "$(< step)"',
    "scontrol": 'if [[ $1 == show ]]; then echo localhost; else echo "$*" >> log; fi',
}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
@pytest.mark.parametrize(
    ("warned", "status", "log"),
    [(True, 143, "saved\nrequeue 7\n"), (True, 0, "saved\n"), (False, 0, ""), (False, 2, ""), (False, 143, "")],
)
def test_a_job_is_requeued_only_if_its_time_ran_out_and_after_it_has_saved(script, warned, status, log, tmp_path):
    for name, text in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "log").touch()
    [warning] = re.findall(r"^#SBATCH .*--requeue .*--signal=B:(\w+)@", script.read_text(), re.MULTILINE)
    environment = {f"SLURM_{name}": "7" for name in ("JOB_ID", "CPUS_PER_TASK", "JOB_NUM_NODES", "JOB_NODELIST")}
    environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "WARNED": warning * warned, "STATUS": str(status)}
    ended = subprocess.run(["bash", script, "screens.h5"], cwd=tmp_path, env=environment, timeout=60, check=False)
    assert (ended.returncode, (tmp_path / "log").read_text()) == (status, log)
