"""The built-in rigs. Each is a package written as a user would write a rig file."""
