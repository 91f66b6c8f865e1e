"""Containers, partitions, sweeps and the live page on Ray, each in its own network namespace."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from page_tools import browser_path


@pytest.mark.long
@pytest.mark.parametrize("scene", ["one_node", "two_nodes", "live_page"])
def test_on_ray(scene, tmp_path):
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    if not tools or subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode:
        assert not os.environ.get("HUBBUB_NEEDS_NAMESPACES")
        pytest.skip("Ray is tested only in a network namespace, and none can be made here")
    if scene == "live_page" and not browser_path():
        pytest.skip("There is no Chromium.")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    script = [sys.executable, str(Path(__file__).with_name("on_ray.py")), scene]
    command = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *script]
    with tempfile.TemporaryDirectory(prefix="r") as short:  # for the names of Ray's sockets
        environment = os.environ | {
            "HOME": str(tmp_path),
            "RAY_TMPDIR": short,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled:",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        }
        with psutil.Popen(command, cwd=tmp_path, env=environment) as process:
            try:
                assert process.wait(420) == 0
            except psutil.TimeoutExpired:
                for each in (*process.children(recursive=True), process):
                    each.kill()
                raise
