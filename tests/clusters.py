"""A Ray cluster on this machine that speaks to nothing but loopback."""

import contextlib
import os
import sys
import tempfile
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
    options = {"node_ip_address": "127.0.0.1", "dashboard_agent_listen_port": 0}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            with (
                # Even with the dashboard and usage statistics off, this process of the head's would
                # ask for cloud metadata and report to Ray's makers. Tasks do not need it.
                mock.patch("ray._private.node.Node.start_api_server"),
                mock.patch.dict(os.environ, TMPDIR=scratch, **environment),
            ):
                for _ in range(count):
                    made.add_node(include_dashboard=False, no_monitor=True, **options)
            yield made
        finally:
            made.shutdown()
