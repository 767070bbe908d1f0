"""Physics and optics that any rig may use."""
