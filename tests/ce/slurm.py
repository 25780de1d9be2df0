"""A one-node Slurm cluster without accounting, and its login node."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from gridex_site.sandbox.authority import write_service_secret
from tests.ce.root import (
    SITE_USER,
    define_root_service,
    get_root_path,
    is_port_open,
    run_in_root,
    write_root_file,
    write_shell_script,
)
from tests.services import wait_until

SSH_PORT = 2222
GLITE_DIRECTORY = f"/home/{SITE_USER}/glite"
SLURM_CONFIG_TEMPLATE = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket={directory}/munge.socket
PluginDir={plugin_directory}
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=4096
PartitionName=main Nodes=ALL Default=YES
PartitionName=grid Nodes=ALL
"""
# condor_remote_cluster would write these settings, but it also downloads HTCondor.
FILE_TRANSFER_CONFIG = f"""
BOSCO_SANDBOX_DIR = $ENV(HOME)/sandbox
LOG = {GLITE_DIRECTORY}/log
FT_GAHP_LOG = $(LOG)/FTGahpLog
SEC_CLIENT_AUTHENTICATION_METHODS = FS, PASSWORD
SEC_PASSWORD_FILE = {GLITE_DIRECTORY}/etc/passwdfile
USE_SHARED_PORT = False
ENABLE_URL_TRANSFERS = False
"""


@contextmanager
def run_slurm_cluster(directory):
    """Run Slurm in the root, and write commands for the host to `directory`/bin."""
    [plugin_directory] = get_root_path("/usr/lib").glob("*/slurm-wlm")
    build_config = partial(SLURM_CONFIG_TEMPLATE.format, directory=directory)
    root_plugin_directory = "/" / plugin_directory.relative_to(get_root_path())
    write_root_file("/etc/slurm/slurm.conf", build_config(plugin_directory=root_plugin_directory))
    write_root_file("/etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
    (directory / "slurm.conf").write_text(build_config(plugin_directory=plugin_directory))
    _write_host_commands(directory, plugin_directory)
    (directory / "munge.key").write_bytes(os.urandom(128))
    (directory / "munge.key").chmod(0o600)
    munge_options = [f"--{kind}-file={directory}/munge.{kind}" for kind in ("key", "pid", "seed")]
    munge_command = ["munged", "--foreground", f"--socket={directory}/munge.socket", *munge_options]
    with ExitStack() as cleanup:
        for service in (
            define_root_service("munge", munge_command, directory, (directory / "munge.socket").exists),
            define_root_service("slurmctld", ["slurmctld", "-D"], directory, partial(is_port_open, 6817)),
            define_root_service("slurmd", ["slurmd", "-D"], directory, partial(is_port_open, 6818)),
        ):
            cleanup.enter_context(service.run_in_background())
        wait_until(lambda: "idle\n" in run_in_root("sinfo", "--format=%T"))
        yield


def _write_host_commands(directory, plugin_directory):
    """The access point is not in the root, so it runs Slurm's commands through the root's ELF loader."""
    [loader] = plugin_directory.parent.glob("ld-linux*")
    for name in ("sbatch", "scancel", "scontrol", "squeue", "sacct"):
        write_shell_script(
            directory / "bin" / name,
            f"SLURM_CONF={directory}/slurm.conf exec {loader} --library-path "
            f'{plugin_directory}:{loader.parent} {get_root_path("/usr/bin")}/{name} "$@"',
        )


@contextmanager
def run_login_node(directory):
    """Run sshd, with the batch GAHP installed for SITE_USER. Yield the path of that user's private key."""
    host_key, user_key = directory / "host_key", directory / "user_key"
    for path in (host_key, user_key):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    write_service_secret(user_key, user_key.read_text())
    known_host = f"[localhost]:{SSH_PORT} {host_key.with_suffix('.pub').read_text()}"
    Path("/etc/ssh/ssh_known_hosts").write_text(known_host)
    write_root_file(f"/home/{SITE_USER}/.ssh/authorized_keys", user_key.with_suffix(".pub").read_text())

    write_root_file(f"{GLITE_DIRECTORY}/etc/condor_config.ft-gahp", FILE_TRANSFER_CONFIG)
    write_root_file(f"{GLITE_DIRECTORY}/etc/blah.config", get_root_path("/etc/blah.config").read_text())
    for name in ("bin", "log"):
        get_root_path(f"{GLITE_DIRECTORY}/{name}").mkdir()
    run_in_root("ln", "-s", "/usr/bin/blahpd", "/usr/sbin/condor_ft-gahp", f"{GLITE_DIRECTORY}/bin")
    run_in_root("ln", "-s", "/usr/libexec", GLITE_DIRECTORY)
    run_in_root("chown", "-R", f"{SITE_USER}:", f"/home/{SITE_USER}")

    get_root_path("/run/sshd").mkdir()
    command = ["/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", "-h", host_key, "-p", str(SSH_PORT)]
    with define_root_service("sshd", command, directory, partial(is_port_open, SSH_PORT)).run_in_background():
        yield user_key
