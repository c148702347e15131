"""A Slurm of one node, from Debian's packages, with all its files in one folder."""

import contextlib
import os
import secrets
import socket
import subprocess

import psutil

from tests.support.lab import until

# The node claims more than this machine has, and two files stand in for GPUs.
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
KillWait=3
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=128000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@contextlib.contextmanager
def one_node(folder):
    """Sets SLURM_CONF, so that Slurm's commands reach this cluster and no other."""
    up = [name for name, interface in psutil.net_if_stats().items() if interface.isup]
    assert up == ["lo"], "Slurm listens on every address. Run this through `make slurm`."
    host = socket.gethostname().partition(".")[0]
    for name in ("state", "spool"):
        (folder / name).mkdir(parents=True)
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, folder=folder))
    for number in range(2):
        (folder / f"gpu{number}").touch()
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    (folder / "munge.key").chmod(0o600)
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    munged = ["munged", "--foreground", f"--socket={folder}/munge.socket"]
    munged += [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
    with contextlib.ExitStack() as stack:

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.out").open("w"))
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.terminate)

        start(*munged)
        until((folder / "munge.socket").exists, 20)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        until(lambda: output("sinfo", "--noheader", "--format=%T").strip() == "idle", 60)
        try:
            yield
        finally:
            output("scancel", "--partition=all")
            until(lambda: not output("squeue", "--noheader"), 60)
