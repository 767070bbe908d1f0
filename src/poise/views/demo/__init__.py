"""The live demo: the compiled simulator, kept to the clock, behind a page."""
