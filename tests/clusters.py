"""A Ray cluster on this machine that speaks to nothing but loopback."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

# Ray reads these as it is imported. Without the first, it looks for a route to the internet and
# listens on that address.
assert "ray" not in sys.modules, "Import clusters before Ray."
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_AUTH_MODE"] = "disabled"


@contextlib.contextmanager
def cluster(count, **environment):
    """Gives Ray's `Cluster` of `count` nodes, each with one CPU and these variables."""
    from ray.cluster_utils import Cluster

    made = Cluster(enable_token_auth=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file the head asks for cloud metadata, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        options = {"node_ip_address": "127.0.0.1", "dashboard_agent_listen_port": 0}
        head = {"include_dashboard": False, "no_monitor": True, "temp_dir": home}
        try:
            with mock.patch.dict(os.environ, HOME=home, TMPDIR=home, **environment):
                for index in range(count):
                    made.add_node(**options, **({} if index else head))
            yield made
        finally:
            made.shutdown()
