"""The description of a rig, its tasks and its controllers, and the one rollout."""
