#!/usr/bin/env -S python3 -B
"""sluice run with real MPI jobs, in a network namespace of their own.

SLUICE_TEST_OPEN_MPI and SLUICE_TEST_MPICH may each name the bin directory of another MPI to try in place of Debian's.
"""

import os
import re
import shutil
import subprocess
import sys

import support

# Stands in for ssh: the command gets another host name and a fresh environment.
REMOTE_SHELL = """#!/bin/sh
while [ "$1" != far ]; do shift; done; shift
exec env -i PATH="$PATH" HOME="$HOME" TMPDIR="$TMPDIR" unshare --uts sh -c "hostname far; $*"
"""


class Mpi(support.ToolTest):
    # The build's wrapper script sets that variable, which would put the job on Sluice by itself.
    command = [str(support.SLUICE), "run", "env", "-u", "LD_LIBRARY_PATH"]

    def choose(self, variable: str, suffix: str) -> str:
        """Builds the program, and returns the launcher."""
        self.need_preloading()
        compiler, launcher = (f"{os.environ[variable]}/{name}" if variable in os.environ else f"{name}.{suffix}"
                              for name in ("mpicc", "mpiexec"))
        if not shutil.which(compiler):
            self.skipTest(f"{compiler} is not installed")
        flags = [f"-Wl,-rpath,{os.environ[variable]}/../lib"] if variable in os.environ else []
        subprocess.run([compiler, *flags, "-o", self.directory / "ranks", support.SOURCE / "test/hosts/mpi_ranks.c"],
                       check=True, env={**os.environ, "OMPI_CC": "cc", "MPICH_CC": "cc"})
        self.write("remote", REMOTE_SHELL)
        (self.directory / "remote").chmod(0o755)
        self.environment["UCX_PROTO_INFO"] = "y"
        return launcher

    def check_job(self, line: str, host: str, **environment: str) -> None:
        """Both ranks log a lane over shared memory, and nothing else is said."""
        out, errors = self.outputs(self.start(line, **environment))
        self.assertEqual(2, len(set(re.findall(rf"\[{host}:(\d+)\] sluice INFO .* over shm/", errors))), errors)
        self.assertNotIn("sluice: ", out + errors)

    def test_open_mpi(self) -> None:
        launcher = self.choose("SLUICE_TEST_OPEN_MPI", "openmpi")
        launcher += " --allow-run-as-root --oversubscribe --bind-to none"
        self.check_job(f"{launcher} -n 2 ./ranks", "near")
        far = f"{launcher} --mca plm_rsh_agent {self.directory}/remote --host far:2"
        self.check_job(f"{far} -x HOME -n 1 ./ranks : -n 1 ./ranks", "far")
        self.check_job(f"{far} --mca mca_base_env_list HOME -n 2 ./ranks", "far")
        self.check_job(f"{far} -n 2 ./ranks", "far", OMPI_MCA_mca_base_env_list="HOME")
        _, errors = self.outputs(self.start(f"{launcher} --mca pml ob1 --mca btl self,tcp -n 2 ./ranks"))
        self.assertRegex(errors, "never used Sluice|made no endpoint")

    def test_mpich(self) -> None:
        launcher = self.choose("SLUICE_TEST_MPICH", "mpich")
        self.check_job(f"{launcher} -n 2 ./ranks", "near")
        self.check_job(f"{launcher} -launcher ssh -launcher-exec {self.directory}/remote -localhost 10.0.0.1 "
                       "-hosts far -n 2 ./ranks", "far")


os.environ["PATH"] += ":/usr/sbin:/sbin"
if os.environ.get("SLUICE_TEST_ISOLATED") != "1":
    ISOLATE = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    ISOLATE += ["--map-root-user"] * (os.geteuid() != 0)
    if subprocess.run([*ISOLATE, "ip", "link", "add", "probe", "type", "veth"]).returncode != 0:
        print("cannot make network namespaces")
        sys.exit(77)
    os.execvpe("unshare", [*ISOLATE, *sys.argv], {**os.environ, "SLUICE_TEST_ISOLATED": "1"})
subprocess.run("hostname near && ip link set lo up && ip link add eth0 up type veth peer name eth1 && "
               "ip link set eth1 up && ip address add 10.0.0.1/24 dev eth0", shell=True, check=True)
support.main()
